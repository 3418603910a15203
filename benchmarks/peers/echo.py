"""A bare FastAPI service that gives each request's records back. It prints its address, as `stackfit serve` does."""

import socket
from typing import Any

import uvicorn
from fastapi import FastAPI

app = FastAPI()


@app.post("/predict")
async def echo(records: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return records


if __name__ == "__main__":
    with socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.listen()
        print(f"http://127.0.0.1:{listener.getsockname()[1]}/predict", flush=True)
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
