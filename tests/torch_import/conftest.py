import logging

# pytest gives a handler to each logger that does not propagate, and with one this writes out every graph.
logging.getLogger("torch.__trace").propagate = True
logging.getLogger("torch.__trace").disabled = True
