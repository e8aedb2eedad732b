"""Which models serve a run's roles, and how a record tells them from others."""

from functools import cached_property
from hashlib import blake2b

from msgspec import Struct

from promptforge.base.json import to_canonical_json
from promptforge.base.paths import path_to_text
from promptforge.config.settings import Config, ModelSpec
from promptforge.contract.effects import EMBEDDINGS_ROLE
from promptforge.contract.errors import PromptError
from promptforge.contract.plugins import FILES
from promptforge.contract.spec import RunSpec, spelled
from promptforge.journal.header import Binding, ModelRecord
from promptforge.models.binding import bind_roles, embedding_model, fallbacks_of
from promptforge.models.providers import addresses


class Routes(Struct, dict=True):
    by_role: dict[str, list[ModelSpec]]  # a Vibe Action configuration may give a role several
    fell_back: bool = False  # a role has no node of its own there
    fallbacks: dict[str, list[ModelSpec]] = {}  # by role, in the order to try

    def of_the_program(self) -> dict[str, list[ModelSpec]]:
        """Without the embedding model, which only the runtime knows of."""
        return {role: models for role, models in self.by_role.items() if role != EMBEDDINGS_ROLE}

    def models(self) -> list[ModelSpec]:
        return [model for models in self.of_the_program().values() for model in models]

    def models_and_fallbacks(self) -> list[ModelSpec]:
        return self.models() + [model for models in self.fallbacks.values() for model in models]

    def every_model(self) -> list[ModelSpec]:
        return self.models_and_fallbacks() + self.by_role.get(EMBEDDINGS_ROLE, [])

    @cached_property
    def binding(self) -> Binding:
        return {role: _record_of(models) for role, models in self.by_role.items()}

    def still_has(self, role: str, recorded: ModelRecord) -> bool:
        """Whether the role's model is the recorded one, on the same server and with the same settings."""
        from promptforge.journal import format1

        if role not in self.by_role:
            return False
        return recorded.hash in (self.binding[role].hash, format1.model_hash(self.by_role[role]))


def routes_for(spec: RunSpec, config: Config) -> Routes:
    program = spec.program
    if not spec.vibe_config:
        bound = bind_roles(config, program.roles, spec.models, spec.folder)
        fallbacks = {
            role: fallbacks_of(model, program.roles[role], config) for role, model in bound.items() if model.fallback
        }
        if embeddings := _embedding_model(spec, config):
            bound[EMBEDDINGS_ROLE] = embeddings  # it has no fallback, since two models' vectors cannot be compared
        return Routes({role: [model] for role, model in bound.items()}, fallbacks=fallbacks)
    from promptforge.config.vibe import load_vibe_config

    cluster = load_vibe_config(spec.vibe_config, config.limits)
    if not cluster.nodes:
        message = f"the run's models came from {spec.vibe_config}, which now has none"
        raise PromptError("Resume", message, hint=f"choose with {spelled('models')}")
    by_role = cluster.routes(program.roles, is_conversation=program.holds_conversations)
    return Routes(by_role, spec.confirms_other_nodes and cluster.lacks_any(program.roles))


def _embedding_model(spec: RunSpec, config: Config) -> ModelSpec | None:
    """A program that cannot search has none, so the choice is no part of its results."""
    name = spec.embeddings or config.embeddings
    model = embedding_model(name, config.models) if name else None
    return model if model and any(plugin.id == FILES for plugin in spec.program.plugins) else None


def _record_of(models: list[ModelSpec]) -> ModelRecord:
    first = models[0]
    # The hash is stored. Whatever joins it later must leave it as it is for a model that does not use that.
    identity = to_canonical_json([_identity(model) for model in models])
    settings = {"temperature": first.temperature, "max_tokens": first.max_tokens, "seed": first.seed}
    return ModelRecord(
        name=first.name,
        is_implicit=first.implicit,
        hash=blake2b(identity, digest_size=16).hexdigest(),
        provider=first.provider,
        model_id=first.model,
        settings={name: value for name, value in settings.items() if value is not None},
    )


def _identity(model: ModelSpec) -> dict[str, object]:
    return {
        "provider": model.provider,
        "addresses": sorted(addresses(model)),
        "model": path_to_text(model.model),
        "temperature": model.temperature,
        "max_tokens": model.max_tokens,
        "seed": model.seed,
        "extra_body": model.extra_body,
    }
