"""One reader for each format. Each takes a `Request` and gives a `Manifest`."""
