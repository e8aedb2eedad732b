from promptforge.cli import main

main()
