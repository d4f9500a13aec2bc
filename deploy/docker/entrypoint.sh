# Numba will not even read a cache that it cannot write to, so it gets a copy of the image's. An old
# copy goes first: Numba would not notice all that an upgrade has changed.
if ! { rm -rf /tmp/kernels && cp -R /opt/recallwatch/kernels /tmp/kernels; }; then
    echo "/tmp cannot be written; with a read-only root, add --tmpfs /tmp" >&2
    exit 1
fi
exec recallwatch "$@"
