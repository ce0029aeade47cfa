"""The keyword options of the public functions, for editors and type checkers.

Each mirrors a `Settings` class, which holds the defaults and checks the values; a test keeps their keys the same.
`None` means "not given". The command line's reference says what each one does.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import timedelta
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, TypedDict

if TYPE_CHECKING:
    from dspy import BaseLM

    from ise_dspy.programs.program import Program

File = str | PathLike[str]
Duration = str | float | timedelta
Price = str | Sequence[float]


class ModelKeywords(TypedDict, total=False):
    api_base: str | None
    api_key_env: str | None
    temperature: float | None
    max_tokens: int | None
    thinking: bool | None
    price: Price | None
    cache: bool | None
    request_timeout: float | None


class ProgramKeywords(ModelKeywords, total=False):
    model: str | BaseLM | None
    gate_model: str | BaseLM | None
    gate_api_base: str | None
    gate_api_key_env: str | None
    gate_price: Price | None
    seed: int | None
    max_calls: int | None
    max_cost: float | None
    rpm: float | None
    retry_for: float | None
    threads: int | None
    policy: File | None
    instructions: File | None
    signatures: File | None
    language: Literal["en", "zh"] | None
    max_steps: int | None


class DataKeywords(TypedDict, total=False):
    scenario_column: str | Sequence[str] | None
    label_column: str | None
    act_label: str | float | None
    group_column: str | None
    time_column: str | None
    skip_unlabelled: bool | None
    limit: int | None
    split_seed: int | None


class BatchKeywords(ProgramKeywords, DataKeywords, total=False):
    pass


class CapKeywords(TypedDict, total=False):
    max_fpr: float | None
    min_precision: float | None
    min_recall: float | None


class GoalKeywords(CapKeywords, total=False):
    false_alarm_cost: float | None
    confidence: float | None
    max_mean_calls: float | None
    gate_tolerance: float | None


class MoveKeywords(GoalKeywords, total=False):
    threshold: float | None


class SearchKeywords(BatchKeywords, GoalKeywords, total=False):
    optimiser: Any
    effort: Literal["light", "medium", "heavy"] | None
    optimiser_settings: Mapping[str, Any] | None
    require_demos: bool | None
    teacher: str | BaseLM | None
    teacher_api_base: str | None
    teacher_api_key_env: str | None
    teacher_price: Price | None
    hidden_states: bool | None
    encoder: File | None


class CompileKeywords(SearchKeywords, total=False):
    screen: bool | None


class SweepKeywords(SearchKeywords, total=False):
    name: str | None
    data: Any
    models: Sequence[str | BaseLM | Mapping[str, Any]] | None
    variant: str | None
    variants: Sequence[str] | None
    optimisers: Sequence[str] | None
    seeds: Sequence[int] | None
    screen: bool | Sequence[bool] | None
    folds: int | None
    comparisons: Sequence[Mapping[str, Any]] | None


class EvaluateKeywords(BatchKeywords, CapKeywords, total=False):
    min_f1: float | None
    fail_if_worse: bool | None


class LabelKeywords(BatchKeywords, total=False):
    out: File | None
    program: File | Program | None
    ask: int | None
    sheet: File | None
    answers: File | None
    dry_run: bool | None


class ServiceKeywords(ProgramKeywords, total=False):
    log: File | None
    log_text: bool | None
    cooldown: Duration | None
    max_per_day: int | None
    quiet_hours: str | None
    timezone: str | None
    repeat_window: Duration | None
    encoder: str | None
    max_daily_calls: int | None
    max_daily_cost: float | None
    explore: float | None
    fallback: Literal["screen", "abstain"] | None
    timeout: Duration | None
    max_in_flight: int | None


class ServeKeywords(ServiceKeywords, total=False):
    host: str | None
    port: int | None
    token_env: str | None
    mcp: bool | None
    workers: int | None


class ReplayKeywords(ServiceKeywords, DataKeywords, total=False):
    user_column: str | None
