"""`hyperderm app`: a local page that answers for photographs. See docs/app.md."""
