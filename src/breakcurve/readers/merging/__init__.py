"""Put runs together, by rules that hold for every harness and for our own run folders.

run         what a harness's reader gives back
settings    what a run records of its set-up, in a form that is safe to show
systems     runs are different systems until their settings show them to be the same
behaviours  a behaviour is its content, not its position in a file
repeats     each request counts once, and what repeats say about prompts and replies
folders     our own run folders as runs
merge       these steps in order
"""
