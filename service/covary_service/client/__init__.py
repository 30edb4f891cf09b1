"""The Python clients. All that does not wait for the network is shared between the two."""
