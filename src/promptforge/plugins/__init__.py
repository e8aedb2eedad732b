"""The harness side of Plugins: finding their tools and running them."""
