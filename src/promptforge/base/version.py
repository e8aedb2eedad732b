"""The package's version. Asking the installer for it would cost more than the rest of start-up."""

VERSION = "0.3.0"
