"""How far a run's token probabilities lie from the baseline's."""

from __future__ import annotations

import msgspec

from pytest_tir.core.text import counted


class Drift(msgspec.Struct, frozen=True):
    """Means over the tokens of the replies' shared beginnings, with 95% intervals."""

    kl: float  # the KL divergence from the baseline, in nats a token
    low: float
    high: float
    agreement: float  # the share of places where both runs have the same likeliest token
    agreement_low: float
    agreement_high: float
    tokens: int
    samples: int

    def __str__(self) -> str:
        return (
            f"mean KL divergence {self.kl:.3g} (95% interval {self.low:.3g} to {self.high:.3g}), top-token agreement "
            f"{self.agreement:.1%} ({self.agreement_low:.1%} to {self.agreement_high:.1%}), "
            f"over {counted(self.tokens, 'token')} of {counted(self.samples, 'sample')}"
        )
