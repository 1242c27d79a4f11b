"""The rule for each op of the default domain. Each module offers `RULES: dict[str, Rule]`, by the op's name.

An op without a rule is expanded to the function body of its schema, if that has one.
"""

from eddy.onnx._node import Rule
from eddy.onnx._rules import attention, contractions, convolution, images, losses, normalization, pooling, scattering

RULES: dict[str, Rule] = {
    # One line for each module, such as **elementwise.RULES.
    **attention.RULES,
    **contractions.RULES,
    **convolution.RULES,
    **images.RULES,
    **losses.RULES,
    **normalization.RULES,
    **pooling.RULES,
    **scattering.RULES,
}
