# No bill of its own is known. It is the same processor as Phoenix.
extends: ibm_phoenix
