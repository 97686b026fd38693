"""The prompts that the workflows ship with."""

SCENE = (
    "A sunny brick courtyard with a tiled floor, round green bushes, a pink blossom tree and a lamp post, "
    "under a blue sky with thin clouds."
)
OPENING = f"A toy robot with a striped teal body and orange feet walks from left to right. {SCENE}"
NEUTRAL_PROMPT = "A realistic, sharp video of one continuous scene, filmed with a steady camera."
FROZEN = "Time is frozen. Nothing moves at all, as if everything were a statue, while the camera circles."
EDITED = f"A golden toy robot with crimson stripes walks from left to right. {SCENE}"
DANCING = f"A toy robot with a striped teal body and orange feet hops on the spot and waves its arms. {SCENE}"
EVENT = f"Dusk falls, and the lamp on the lamp post lights up and glows warmly. {SCENE}"
SAMPLE_PROMPTS = (OPENING, SCENE, EDITED, DANCING, EVENT)
