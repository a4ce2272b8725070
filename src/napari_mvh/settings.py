"""The base of all settings: frozen, validated, with the defaults and help that forms and flags show."""

from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from napari_mvh.errors import SettingsError


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise SettingsError(describe_invalid(error)) from None


def describe_invalid(error: ValidationError) -> str:
    """Pydantic's findings as one line."""
    findings = []
    for finding in error.errors():
        name = ".".join(map(str, finding["loc"]))
        cause = "no such setting" if finding["type"] == "extra_forbidden" else finding["msg"]
        cause = cause.removeprefix("Value error, ")
        findings.append(f"{name}: {cause}" if name else cause)
    return "; ".join(findings)
