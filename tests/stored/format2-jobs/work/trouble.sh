# Fails or stalls if a file says that this command should.
if [ -e "fail-$1" ]; then echo "$1 broke" >&2; exit 3; fi
while [ -e "stall-$1" ]; do touch stalled; sleep 0.05; done
