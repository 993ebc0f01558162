"""The current configuration, as the things that a new job is accepted under."""

from typing import NamedTuple

from pydantic_core import to_json

from schemas.base import digest, to_millis
from schemas.capabilities import Capabilities, OperationCapability, WorkflowCapability
from schemas.job import Terms
from schemas.offers import Operation
from schemas.plans import OPTION_NAMES
from schemas.policies import EXTERNAL, LOCAL, Policy, is_external
from schemas.settings.accounts import AccountSettings
from schemas.settings.root import Settings

UNKNOWN_WORKFLOW = "unknown"
"""Stands for any workflow that is not configured, so that no made-up name becomes a label."""


class _Entry(NamedTuple):
    capabilities: Capabilities
    terms: dict[str, Terms]


class Catalog:
    def __init__(self, settings: Settings) -> None:
        self.early_event_millis = to_millis(settings.early_event_seconds)
        self._workflows = settings.workflows
        self._default = _entry(settings, settings.account_defaults)
        self._by_account = {name: _entry(settings, own) for name, own in settings.accounts.items()}

    def capabilities(self, account: str | None) -> Capabilities:
        return self._by_account.get(account or "", self._default).capabilities

    def terms(self, account: str | None, workflow: str) -> Terms:
        terms = self._by_account.get(account or "", self._default).terms
        return terms.get(workflow) or terms[UNKNOWN_WORKFLOW]

    def enforce_percent(self, terms: Terms) -> float:
        """Today's value and not the job's copy, so that setting it to 0 is an off-switch."""
        return self._workflows.get(terms.workflow, terms.policy).enforce_percent


def _entry(settings: Settings, account: AccountSettings) -> _Entry:
    policies = {
        name: _narrowed(policy, account)
        for name, policy in settings.workflows.items()
        if account.workflows is None or name in account.workflows
    }
    workflows = {
        name: _capability(policy)
        for name, policy in policies.items()
        # With every operation withheld, the workflow is too.
        if policy.offered or not settings.workflows[name].offered
    }
    version = digest(to_json(workflows))
    policies = {**settings.workflows, **policies, UNKNOWN_WORKFLOW: Policy(executor=EXTERNAL)}
    terms = {
        name: Terms(
            workflow=name,
            policy=policy,
            capability_version=version,
            storage_url=settings.storage_url,
            retention_days=settings.retention_days,
        ).named()
        for name, policy in policies.items()
        if name in workflows or name == UNKNOWN_WORKFLOW
    }
    return _Entry(Capabilities(version=version, workflows=workflows), terms)


def _narrowed(policy: Policy, account: AccountSettings) -> Policy:
    """The policy without the operations and quality profiles that this account may not use."""
    changes: dict[str, object] = {}
    operations = []
    for name in policy.offered:
        if account.operations is not None and name not in account.operations:
            continue
        offer = policy.offer(name)
        if offer and offer.quality_profiles and account.quality_profiles is not None:
            kept = [p for p in offer.quality_profiles if p.name in account.quality_profiles]
            if not kept:
                continue
            changes[name] = offer.model_copy(update={"quality_profiles": tuple(kept)})
        operations.append(name)
    changes |= {"operation": next(iter(operations), None), "operations": tuple(operations)}
    return policy.model_copy(update=changes)


def _capability(policy: Policy) -> WorkflowCapability:
    return WorkflowCapability(
        default_operation=policy.operation,
        operations={name: _operation(policy, name) for name in policy.offered},
        deadline_seconds=policy.deadline_seconds,
        needs_remote_id=not policy.dispatch and not is_external(policy.executor),
    )


def _operation(policy: Policy, name: str) -> OperationCapability | None:
    offer = policy.offer(name)
    if offer is None or not policy.dispatch:
        return None
    on_offer = {
        "duration_seconds": offer.duration,
        "aspect_ratio": offer.aspect_ratios,
        "quality": offer.quality_profiles,
        "prompt": name == Operation.TEXT_TO_VIDEO or policy.executor != LOCAL,
    }
    options = tuple(option for option in OPTION_NAMES[name] if on_offer.get(option, True))
    fields = dict(offer) | {"deadline_seconds": policy.deadline_for(name), "stall_seconds": None}
    return OperationCapability(**fields, options=options)
