"""covary's service against MLServer, Triton and a bare gRPC handler: `python -m benchmarks.serving --help`."""
