"""Records, files, errors and stored formats. Nothing here imports another part of the package."""
