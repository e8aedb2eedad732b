"""The last step for a failed round: hide what is secret, and say what to do."""

from promptforge.contract.effects import EffectError
from promptforge.contract.spec import spelled
from promptforge.models import failures
from promptforge.models.failures import LONGEST_WAIT, RoundError, Unreachable
from promptforge.models.network import shown
from promptforge.models.nodes import Node
from promptforge.redaction.secrets import sent_to_model

_HOW_TO_START = {
    "ollama": "start it with `ollama serve`",
    "vllm": "start it with `vllm serve`",
    "llama.cpp": "start it with `llama-server`, and set {base_url} if it uses another port, such as 8080",
}


def explained(error: RoundError, node: Node) -> EffectError:
    """The failure with the node's secrets masked, and a hint that fits its provider."""
    hint = error.hint(node.spec) if callable(error.hint) else error.hint or _hint(error, node)
    return error.public(sent_to_model(node.spec, node.address, node.key), hint)


def _hint(error: RoundError, node: Node) -> str | None:
    spec, status = node.spec, error.status or 0
    base_url = spec.key_name("base_url")
    if isinstance(error, Unreachable):
        if spec.provider == "local":
            return "the embedded model stopped, perhaps for lack of memory: try a smaller model or `context`"
        if node.model.dialect.provider.hosted:
            return "check the network connection and the address"
        start = _HOW_TO_START.get(spec.provider or "", "check {base_url} of `{name}`")
        return f"is the server at {shown(node.address)} running? {start.format(base_url=base_url, name=spec.name)}"
    if error.phrase == failures.CREDENTIALS:
        if node.key:
            return f"check the key in {node.key_variable or 'the configuration'}"
        if "api_key_env" in spec.key_names:  # that file holds the key itself
            return f"no key was sent: set {spec.key_name('api_key_env')} of `{spec.name}`"
        return f"no key was sent: set `api_key_env` of `{spec.name}` to the name of the variable that holds it"
    if error.phrase == failures.TOO_LARGE:
        is_ours_to_set = spec.provider == "local" or (spec.provider == "ollama" and spec.context)
        larger = f", raise the model's {spec.key_name('context')} in the configuration" if is_ours_to_set else ""
        return f"send less{larger}, or choose a model with a larger window than `{spec.name}`"
    if error.wait is not None and error.wait > LONGEST_WAIT:
        return f"the provider asks for a wait of {error.wait:.0f} s"
    if error.phrase == failures.THROTTLED:
        return (
            f"lower {spelled('concurrency')}, or {spec.key_name('concurrency')} of `{spec.name}` in the configuration"
        )
    if error.phrase == failures.QUOTA or status == 402:
        return "check the balance and the limits of the account"
    if status == 404:
        if spec.provider == "ollama":
            return f"if the model is not pulled yet, run `ollama pull {spec.model}`"
        return f"check the model id `{spec.model}` and the address {shown(node.address)}"
    if 300 <= status < 400:
        return f"redirects are not followed: set {base_url} to the final address"
    return None
