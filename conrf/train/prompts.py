"""The prompt bank. The colours and media given to the themes are model-labelled."""

TEMPLATES = ("{}", "a {}", "in the style of {}", "{} style", "{} artwork", "a picture in {}", "{} look", "the {}")
MATERIAL_TEMPLATES = ("made of {}", "covered in {}", "a world of {}", "{} texture", "art by {}", "a {} film")
SENTENCES = ("a {0} {2}", "{2} of {1}", "a {0} {2} showing {1}", "{1} made as a {0} {2}", "a painting of {1}, {2}")
QUALITIES = (
    "famous, detailed, large, small, traditional, modern, beautiful, simple, fine, Italian, French, Asian, 1890s"
)
THINGS = "a garden, a room, a village, the sky, a face, a river, an animal, a chair, the stars, trees, a street, a boat"
COLOUR_TEMPLATES = ("{}", "shades of {}", "bright {}", "all in {}", "{} tones", "the color {}", "{} paint")

COLOURS = {
    "red": "#e01818", "crimson": "#b80f30", "scarlet": "#f02810", "maroon": "#701420", "ruby": "#c00840",
    "orange": "#ff8412", "amber": "#ffae18", "peach": "#ffb890", "coral": "#ff705c", "copper": "#b8642c",
    "yellow": "#ffe014", "lemon": "#fff048", "ochre": "#c89028", "golden": "#e0b020", "beige": "#dcc8a4",
    "green": "#1ca830", "lime": "#90e020", "emerald": "#08985c", "olive": "#78782c", "mint": "#90e8c0",
    "teal": "#088888", "turquoise": "#20d0c8", "cyan": "#10d8f0", "blue": "#1450e8", "navy": "#102468",
    "sky blue": "#70b8f8", "cobalt": "#0c40b8", "indigo": "#382890", "purple": "#8020c0", "violet": "#8c48e0",
    "lavender": "#b8a0e8", "magenta": "#e818c0", "pink": "#ff78b4", "rose": "#e86080", "brown": "#784824",
    "sepia": "#906c44", "grey": "#808080", "gray": "#808080", "black": "#202020", "white": "#eeeeee",
}  # fmt: skip

# Names: the medium, then the colours from dark to light.
THEMES = {
    "autumn, fall foliage, October maples": "foliage #2a0c04 #8c2408 #d85c10 #f0a020 #fae070",
    "spring, fresh meadow": "dabs #24501c #58a030 #a8d450 #f8d0d8 #fffbe0",
    "summer, sunny day, sunshine": "impasto #14588c #38a8d0 #88c848 #ffd830 #fff8c8",
    "winter, snow, blizzard, snowfall": "frost #2c3848 #8c9cb4 #d4e0ee #f4f8ff #ffffff",
    "sunset, dusk, golden hour, sunrise": "impasto #24103c #7c2860 #e04c38 #ff9830 #ffe090",
    "night, moonlight, midnight": "dabs #020410 #0a1438 #1c3470 #5878b0 #dce6f8",
    "ocean, sea waves, surf": "water #04183c #08508c #1890c0 #70d0e0 #ffffff",
    "forest, jungle, moss, rainforest": "foliage #03100a #0e3c18 #287428 #6cac3c #d0e890",
    "desert, sand dunes, sandstone": "film #502810 #a86430 #dca05c #f0cc90 #fcf0d0",
    "sakura, blossom": "dabs #50283c #c86090 #f8a0c0 #ffd4e4 #fff8fa",
    "candy, cotton candy, bubblegum, sweets": "paper #8c48b8 #f860b0 #70d0f8 #ffb8dc #fff4d8",
    "pastel colours, soft pastels, baby colors": "dabs #9890c8 #a0d0e8 #f8b8d0 #c8f0d8 #fff8dc",
    "cyberpunk, futuristic city, Blade Runner": "neon #04020f #180c48 #7c1ca8 #f82898 #38f0ff",
    "vaporwave, synthwave, retro 80s": "glitch #1c0840 #7028c0 #f848b8 #48d8f0 #ffe0f8",
    "steampunk, clockwork, bronze": "gold #100804 #482810 #8c5824 #c89450 #f0d8a0",
    "horror, blood, nightmare": "rust #020000 #200404 #600808 #b01414 #d8b8a8",
    "film noir, monochrome, greyscale, b&w": "film #000000 #282828 #787878 #c8c8c8 #ffffff",
    "vintage, faded postcard, antique, sepia toned": "film #302010 #705434 #ac8c60 #d8c098 #f4ead0",
    "thunderstorm, lightning, electricity": "magma #04040f #141840 #3c48b0 #90a8ff #ffffff",
    "aurora, northern lights": "flames #02040f #0c1c48 #0c7868 #30e088 #d0ffe0",
    "toxic, radioactive slime, acid": "psychedelic #040a00 #1c4800 #50b000 #a8f810 #f0ffa0",
    "chocolate, coffee, leather": "impasto #140804 #3c1c0c #6c3c1c #a87040 #e8cca4",
    "jade, malachite": "marble #02180c #085030 #20905c #78c898 #dcf4e0",
    "amethyst, gemstones": "facets #140428 #481888 #8c48d0 #c8a0f0 #f8f0ff",
    "diamond, crystal, broken glass": "facets #283448 #7890b0 #bcd4ec #e8f4ff #ffffff",
    "porcelain, Delftware, azulejo": "pen #08206c #2850b0 #a0b8e4 #f4f6fc #ffffff",
    "terracotta, clay, brick": "mosaic #38140c #8c3c20 #c0643c #dc9468 #f0d0b0",
    "cave painting, prehistoric rock art": "charcoal #20100a #74341c #b87840 #d8ac74 #ecd4a8",
    "concrete, granite, stone": "rust #202020 #585854 #8c8c86 #b4b4ac #dcdcd4",
    "denim, jeans": "thread #0a1430 #1c3868 #3c64a0 #80a0c8 #dce4f0",
    "thermal camera, infrared heat map": "smooth #04002c #5c0890 #d82858 #ff9410 #ffffa0",
    "x-ray, ghostly": "smoke #000408 #082030 #306078 #90c4d8 #f4ffff",
    "Halloween, pumpkins": "woodcut #040204 #200c30 #b84004 #ff8410 #ffc850",
    "Christmas, festive": "thread #04200c #0c6424 #c81820 #e8b040 #fffaf0",
    "sunflowers, wheat field": "swirls #3c2c08 #8c7010 #dca410 #f8d430 #fcf0a0",
    "lavender field, wisteria": "dabs #201848 #5840a0 #9074d0 #c0acec #f0e8fc",
    "parchment, old map, manuscript": "pencil #38240c #8c6838 #ccac74 #e4cc9c #f4e4bc",
}

# The media that keep a scene's hues, unless the text names others. More names of them follow.
COLOURLESS_MEDIA = "watercolor, impasto, crayon, cartoon, pixels, facets, thread, paper, mosaic, dabs"
MORE_MEDIA = {
    "impasto": "oil painting, oil on canvas, oil paint, acrylic painting, gouache, a painting, brush strokes, tempera",
    "watercolor": "storybook illustration, ink and watercolour, botanical illustration",
    "crayon": "pastel drawing, marker pen, a child's drawing, finger painting",
    "cartoon": "toon shading, vector art, flat illustration, clip art",
}

# Art whose style is looked up, by CLIP, among the training images and the swatches.
ART = """
Degas, Manet, Gauguin, Toulouse-Lautrec, Chagall, Modigliani, de Kooning, Hopper, Hockney, O'Keeffe, Frida Kahlo,
Diego Rivera, Rubens, Titian, Raphael, Michelangelo, Leonardo da Vinci, Botticelli, Giotto, El Greco, Velazquez, Goya,
Durer, Bosch, Bruegel, Constable, Delacroix, Courbet, Caspar David Friedrich, William Blake, Whistler, Sargent,
Beardsley, Henri Rousseau, Franz Marc, Kirchner, Nolde, Vlaminck, Leger, Boccioni, Bonnard, Redon, Aivazovsky, Repin,
Roerich, Vrubel, Rublev, Gustave Dore, Piranesi, Canaletto, Francis Bacon, Gerhard Richter, Hundertwasser, Vasarely,
Norman Rockwell, Bob Ross, Utamaro, Mona Lisa, expressionism, futurism, dada, rococo, renaissance, mannerism,
romanticism, realism, symbolism, minimalism, naive art, outsider art, abstract art, geometric abstraction,
expressionist portrait, fauvist landscape, Pre-Raphaelite, fresco, lithograph, aquatint, risograph, red chalk,
still life, seascape, landscape painting, portrait painting, concept art, travel poster, tattoo, caricature
"""

# So is the style of these, but it is a poor match: they teach the mapper to say so.
OTHER_SUBJECTS = """
a cat, a dog, a horse, an elephant, a dragon, a dinosaur, a bird, a whale, a unicorn, a car, a train, a ship, a bicycle,
an aeroplane, a castle, a house, a bridge, a skyscraper, a cathedral, Paris, New York, Tokyo, a kitchen, a library,
a guitar, a clock, a teapot, a shoe, a football, an astronaut, a wizard, pirates, Batman, a crowd, a wedding, books,
buttons, coins, dice, jigsaw pieces, eyes, sushi, noodles, popcorn, fruit, vegetables, plastic, rubber, linen, slate,
crumpled paper, peeling paint, stripes, zigzags, spirals, a grid, a maze, hexagons, spikes, a fractal, a kaleidoscope,
a 3D render, mountains, a swamp, a cave, a tornado, the moon, jazz, freedom, mathematics, angry, chaotic, playful,
elegant, luxurious, rustic, ancient, Doom, Grand Theft Auto, Stranger Things, Alice in Wonderland, The Muppets
"""
