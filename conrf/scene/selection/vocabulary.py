"""Everyday words, which a phrase must beat, and the little grammar that selection needs."""

import re

THINGS = """
person, face, hand, hair, shirt, jacket, shoe, hat, bag, backpack, umbrella, eyeglasses, watch, jewellery, doll, toy,
teddy bear, ball, dog, cat, bird, horse, cow, fish, insect, reptile, animal, skeleton, skull, bone, fossil, shell,
statue, tree, bush, plant, leaf, flower, grass, branch, moss, cactus, palm, mushroom, rock, pine cone, log,
apple, orange, banana, grape, berry, lemon, pear, tomato, carrot, vegetable, bread, cake, meat, egg, sweet, sandwich,
bottle, can, jar, cup, glass, bowl, plate, tray, pot, pan, kettle, vase, flowerpot, basket, box, bucket, bin,
knife, fork, spoon, scissors, hammer, wrench, pliers, screwdriver, drill, brush, pen, key, coin, rope, cable, chain,
book, paper, sign, poster, painting, clock, candle, lamp, mirror, phone, laptop, keyboard, screen, camera, speaker,
microphone, headphones, guitar, piano, drum, machine, robot, tripod, stand, pedestal, display case,
chair, sofa, bench, table, desk, bed, shelf, cabinet, cushion, blanket, towel, curtain, rug, sink, stove, fridge,
door, window, stairs, railing, fence, pillar, pole, pipe, roof, chimney, building, house, tower, bridge, fountain,
car, truck, bus, bicycle, motorcycle, boat, aeroplane, train, wheel, frame, ornament
"""
SURROUNDINGS = """
wall, floor, ceiling, ground, road, pavement, sky, cloud, water, sand, snow, soil, gravel, mountain, foliage, wood,
metal, concrete, brick, tile, fabric, plastic, tablecloth, shadow, light, background, white background, dark background
"""
WORDS = [word.strip() for word in f"{THINGS},{SURROUNDINGS}".split(",")]

# Nouns that take every match without being plurals, and surfaces too featureless for CLIP to be sure of.
GROUPS = ("fruit", "food", "furniture", "cutlery", "equipment", "foliage", "greenery", "vegetation", "grass", "people")
PLAIN = ("wall", "walls", "floor", "ceiling", "ground")
# Phrases that name a thing by its part in the picture, not by its looks.
SUBJECT = ("subject", "main subject", "object", "main object", "foreground")
BACKGROUND = ("background", "backdrop", "surroundings", "everything else")
EVERYTHING = ("everything", "scene", "whole scene")


def bare(text: str) -> str:
    """In lower case, with no article."""
    return re.sub(r"^(an?|the) ", "", " ".join(text.lower().split())).rstrip(".!")


def main_noun(phrase: str) -> str:
    """Of a bare English phrase: its last word before any preposition."""
    phrase = re.sub(r"^(all|both|each) of ", "", phrase)
    return re.split(r" (?:of|on|in|at|with|by|under|behind|near|next|that) ", phrase)[0].split(" ")[-1]


def is_plural(phrase: str) -> bool:
    noun = main_noun(phrase)
    return noun in GROUPS or bool(re.search(r"[^su']s$", noun) or re.match(r"(every|each) ", phrase))
