"""Files on disk: atomic writes, versioned formats, the model file, and text as people save it."""
