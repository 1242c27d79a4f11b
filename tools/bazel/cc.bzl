"""Bazel's C++ rules, with the sources of a target compiled in batches.

Most of the time that one source takes, to compile or to lint, goes on the same headers and templates as its neighbours'.
The price is that the sources of one target may not use one name for two things, even in unnamed namespaces.
"""

BATCH_SUFFIX = ".batch.cc"

# More would make a change to one source slow to try.
_SOURCES_IN_A_BATCH = 8

# Joined rather than included: Clang reports what is unused only in the file that it was given.
_JOIN = """for file in $(SRCS); do echo "#line 1 \\"$$file\\""; cat "$$file"; done >$@"""

def _in_batches(rule, name, srcs, alone = [], **attributes):
    sources = [file for file in srcs if file.endswith(".cc") and file not in alone]
    count = (len(sources) + _SOURCES_IN_A_BATCH - 1) // _SOURCES_IN_A_BATCH
    batches = []
    for i in range(count):
        batches.append("%s_%d%s" % (name, i, BATCH_SUFFIX))
        native.genrule(
            name = "%s_batch_%d" % (name, i),
            srcs = sources[i * len(sources) // count:(i + 1) * len(sources) // count],
            outs = batches[-1:],
            cmd = _JOIN,
            visibility = ["//visibility:private"],
        )
    rule(name = name, srcs = batches + [file for file in srcs if file not in sources], **attributes)

def batched_library(name, srcs, alone = [], **attributes):
    """A cc_library. Those of `srcs` that are also in `alone` stay out of the batches."""
    _in_batches(native.cc_library, name, srcs, alone, **attributes)

def batched_binary(name, srcs, **attributes):
    _in_batches(native.cc_binary, name, srcs, **attributes)

def batched_test(name, srcs, **attributes):
    _in_batches(native.cc_test, name, srcs, **attributes)
