"""`promptforge login`"""

import asyncio
import threading
import webbrowser
from pathlib import Path

import click

from promptforge.cli import options
from promptforge.cli.projects import config_for
from promptforge.config.settings import Config, PluginSpec
from promptforge.contract.errors import did_you_mean, install_hint, usage_error


@click.command("login")
@click.argument("plugin")
@click.option("--forget", is_flag=True, help="Sign out: delete the tokens, and ask the server to revoke them.")
@options.config
def command(plugin: str, forget: bool, config_path: Path | None) -> None:
    """Sign in to the MCP server of PLUGIN, in your browser. Runs then use the stored tokens."""
    spec = _server_spec(plugin, config_for(config_path, "."))
    try:
        from promptforge.plugins.mcp_oauth import sign_in, sign_out
    except ImportError:
        raise usage_error("an MCP server needs the `mcp` extra", install_hint("mcp")) from None
    asyncio.run(sign_out(spec) if forget else sign_in(spec, _open_page))
    click.echo(f"Signed out of {plugin}." if forget else f"Signed in to {plugin}.", err=True)


def _server_spec(plugin: str, config: Config) -> PluginSpec:
    spec = config.plugins.get(plugin)
    if spec is None:
        raise usage_error(f"the configuration has no Plugin `{plugin}`", did_you_mean(plugin, config.plugins))
    if not spec.url:
        raise usage_error(f"{plugin} has no `url`, so there is nothing to sign in to")
    if spec.has_key:
        raise usage_error(f"{plugin} has a key in its configuration", "remove that to sign in with OAuth")
    return spec


async def _open_page(url: str) -> None:
    click.echo(f"Waiting for you to sign in. If no browser opens, open this on this machine: {url}", err=True)
    threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()  # some browsers block until closed
