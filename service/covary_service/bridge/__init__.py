"""`covary bridge`: tags from an OPC UA server, through the scoring service, and the answers back to that server."""
