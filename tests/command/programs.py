"""Programs in the text form."""

GROW = """eddy 1
(%x: f64[n], %w: f64[]) {
  %zero = constant(value=i64[] 0)
  %one = constant(value=i64[] 1)
  %limit = constant(value=f64[] 100)
  # Multiplies x by w until it is large enough.
  %last, %trips = while(%x, %zero) (%v, %i) {
    %squares = multiply(%v, %v)
    %norm = sum(%squares)
    %more = less(%norm, %limit)
    yield %more
  } (%v, %i) {
    %next = multiply(%v, %w)
    emit(%next, name="v")
    %j = add(%i, %one)
    yield %next, %j
  }
  %total = sum(%last)
  yield %total as total, %trips as trips
}
"""

PRODUCT = """eddy 1
(%x: f64[n], %w: f64[n]) {
  %y = multiply(%x, %w)
  %total = sum(%y)
  yield %total as total, %y as y
}
"""

# Emits once, and then runs for as long as `more` is true.
SPIN = """eddy 1
(%more: bool[]) {
  emit(%more, name="started")
  %one = constant(value=i64[] 1)
  %last = while(%one) (%i) { yield %more } (%i) { %j = add(%i, %one)  yield %j }
  yield %last
}
"""


def identity(type_text):
    return f"eddy 1 (%x: {type_text}) {{ yield %x as y }}"
