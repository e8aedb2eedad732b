"""Puts a loopback port some milliseconds away, there and back. Prints its own port. Usage: PORT MILLISECONDS"""

import asyncio
import sys
from contextlib import closing, suppress

PORT, ONE_WAY = int(sys.argv[1]), float(sys.argv[2]) / 2000


async def pass_on(reader, writer):
    with suppress(ConnectionError), closing(writer):
        while data := await reader.read(1 << 20):
            await asyncio.sleep(ONE_WAY)
            writer.write(data)


async def connect(client_reader, client_writer):
    server_reader, server_writer = await asyncio.open_connection("127.0.0.1", PORT)
    await asyncio.gather(pass_on(client_reader, server_writer), pass_on(server_reader, client_writer))


async def main():
    server = await asyncio.start_server(connect, "127.0.0.1", 0)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


asyncio.run(main())
