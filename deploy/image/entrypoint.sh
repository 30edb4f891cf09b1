#!/bin/sh
# numba passes over a cache folder that it cannot write to, so it gets a copy of the compiled kernels.
set -e
mkdir -p "$NUMBA_CACHE_DIR"
cp -R /opt/covary/kernels/. "$NUMBA_CACHE_DIR"
exec covary "$@"
