"""`stackfit serve`: a model behind HTTP. FastAPI and uvicorn are the extra `serve`."""
