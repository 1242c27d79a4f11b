"""The rule for each op of the default domain. Each module offers `RULES: dict[str, Rule]`, by the op's name.

An op without a rule is expanded to the function body of its schema, if that has one.
"""

from eddy.onnx._node import Rule
from eddy.onnx._rules import (
    activations,
    attention,
    contractions,
    control_flow,
    convolution,
    creation,
    elementwise,
    images,
    losses,
    movement,
    normalization,
    pooling,
    quantization,
    recurrent,
    reductions,
    regions,
    scattering,
    searching,
    sequences,
    suppression,
)

RULES: dict[str, Rule] = {
    **activations.RULES,
    **control_flow.RULES,
    **creation.RULES,
    **elementwise.RULES,
    **movement.RULES,
    **quantization.RULES,
    **recurrent.RULES,
    **reductions.RULES,
    **searching.RULES,
    **sequences.RULES,
    **attention.RULES,
    **contractions.RULES,
    **convolution.RULES,
    **images.RULES,
    **losses.RULES,
    **normalization.RULES,
    **pooling.RULES,
    **regions.RULES,
    **scattering.RULES,
    **suppression.RULES,
}
