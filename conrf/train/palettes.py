"""Subjects with the colours that they bring to mind, all model-labelled.

A line holds names, a medium, hex colours from dark to light and, last, any
share of its own hues that a scene keeps.
"""

# Light, weather and photographic looks. They are smooth: nothing is drawn.
LOOKS = """
sunset, dusk, sundown, evening light: smooth 213 625 c43 f93 fd9 0.2
sunrise, dawn, morning light, daybreak: smooth 335 868 e98 fca fed 0.3
golden hour, warm light, afternoon sun, warm, cozy: smooth 210 742 c83 fc7 fec 0.45
blue hour, twilight, cold light, cold: smooth 013 137 36a 8ad def 0.25
night, midnight, moonlight, a moonlit night, after dark: smooth 001 013 124 358 9bd 0.15
candlelight, lamplight, firelight, lit by lanterns: smooth 000 210 520 b62 fd8 0.15
a sunny day, sunshine, midday sun, bright, cheerful, happy, joyful: smooth 122 564 aa7 edb fff 1
an overcast day, a cloudy day, drizzle, a rainy day, gloomy, sad, melancholy, lonely: smooth 223 456 678 9aa ccd 0.35
fog, thick fog, mist, misty dawn, morning haze, foggy, hazy: smooth 677 9aa bcc ddd eee 0.2
smog, dusty air, a heat wave: smooth 543 976 ca8 dc9 fec 0.2
before a storm, moody, dramatic, low key, dark, underexposed, mysterious: smooth 000 112 233 566 ccb 0.55
high key, overexposed, ethereal, heaven: smooth 889 bbc dde eef fff 0.5
eerie, spooky, sickly fluorescent light: smooth 000 021 243 697 ceb 0.15
dreamy, romantic, soft light, soft focus, serene, calm: smooth 657 a8a dbc fdd fff 0.5
ultraviolet light, blacklight: smooth 002 206 50c a4f edf
stage lights, nightclub lighting: smooth 002 218 a1a f5a 9ef
underwater light, deep sea: smooth 012 035 168 4ab bee 0.15
sepia, sepia toned, an old brown photo, antique photo: smooth 210 543 975 ca8 fed
vintage photo, faded postcard, polaroid, expired film, nostalgic, faded, autochrome: smooth 433 765 a98 dca fed 0.5
Kodachrome, Technicolor, 35mm film, a 1950s colour photo: smooth 101 533 976 dca ffe 1
lomography, cross-processed film, disposable camera: smooth 012 154 794 dd7 ffc 0.6
HDR, high contrast, vivid colours, saturated: smooth 000 222 777 ddd fff 1
muted colours, desaturated, washed out, low contrast, bleach bypass: smooth 333 666 888 aaa ddd 0.4
cinematic, teal and orange, a blockbuster colour grade: smooth 012 145 677 d96 fdb 0.3
black and white, a black-and-white photo, monochrome, greyscale, b&w, Ansel Adams: smooth 000 444 888 ccc fff
film noir, a silent film: smooth 000 111 333 999 fff
infrared photography: smooth 113 536 c79 fcd fff
night vision: smooth 000 030 181 5d4 dfc
thermal camera, heat map: smooth 003 509 d25 f91 ffa
Anderson's symmetrical pastel cinema, The Grand Budapest Hotel: smooth 734 d77 eaa fd9 fed 0.35
pastel colours, baby colors: smooth 88b 9cd fbd dfd ffe 0.4
earth tones: smooth 210 542 874 b96 edb 0.3
"""

# The instant picture shows these fairly well.
LIKENESSES = """
Van Gogh, Vincent van Gogh, Van Gogh's swirling night sky: swirls 013 138 36b 7ac ec3 fe9
Van Gogh's sunflowers, Van Gogh's wheat fields: swirls 320 861 ca1 ec3 fe9
Munch, Edvard Munch, Munch's screaming figure, anguished expressionism: swirls 112 235 643 c42 e72 eb6
Klimt, Gustav Klimt, The Kiss by Klimt, Klimt's golden patterns: mosaic 110 531 962 c92 eb4 fd8 0.15
Monet, Claude Monet, Monet's garden, water lilies: dabs 244 578 8a9 aac dcd eed 0.45
Renoir, Pissarro, Sisley, impressionist landscape: dabs 233 665 998 cba eed 0.7
Seurat, Signac, pointillism: dots 235 568 9a8 dca fed 0.6
Cezanne: planes 233 465 886 c96 dcb 0.4
Picasso, Pablo Picasso, Picasso's cubism, cubist portrait, synthetic cubism: planes 111 345 954 c95 edb 0.2
Braque, Juan Gris, analytical cubism: planes 110 432 764 a97 dcb
Guernica: planes 000 333 777 bbb eee
Picasso's blue period: impasto 012 135 257 58a bcc
Piet Mondrian, De Stijl, primary colour rectangles: pixels 000 11a d11 fd1 fff fff
Kandinsky, Wassily Kandinsky, Miro, Delaunay: planes 001 23a d22 2a8 fc2 fed
Matisse, Henri Matisse, fauvism, Derain: impasto 114 14b d23 2a6 f92 fec 0.2
Malevich, suprematism, constructivism, Bauhaus: planes 000 c11 c11 ec5 eed eed
Klee, Paul Klee: pixels 312 834 c63 7a8 eb6 edb
Rothko, color field: dabs 200 611 b21 e51 f92
Rembrandt, Caravaggio, baroque, chiaroscuro, old master: impasto 000 100 310 642 a74 eca 0.15
Vermeer, Dutch Golden Age: impasto 000 123 443 986 edb 0.4
Turner: dabs 543 986 cb7 ed9 ffe
Hokusai, Hiroshige, Hokusai's great wave, Japanese print: woodblock 013 147 79a dca fec 0.15
Warhol, Andy Warhol, a Pop silkscreen: poster 000 d17 f3a 1cd fe1
Lichtenstein, Marvel comics, a comic book, Spider-Verse: halftone 000 24b e22 fd2 fff 0.3
Keith Haring, Basquiat: cartoon 000 e11 18d fa0 fe1
Pollock, abstract expressionism: splatter 000 333 865 cb8 eed
Banksy, stencil street art, spray-painted stencil on a wall: poster 000 111 888 ccb ddd eed
graffiti, a spray paint mural: splatter 001 41a e18 1bc fd2 fff
Leonid Afremov: impasto 013 14a c31 f81 fd3
Egon Schiele: watercolor 210 743 b75 dba edc
Mucha, art nouveau: woodblock 321 675 b86 db8 fec
Ghibli anime backgrounds, Hayao Miyazaki, My Neighbor Totoro: cartoon 243 485 7b6 9ce ffe 0.55
Makoto Shinkai: cartoon 125 36b 7ae fbb fff 0.4
Disney, Pixar, Looney Tunes, Pokemon, Tintin: cartoon 112 557 999 dcb fff 1
The Simpsons, SpongeBob: cartoon 113 27c 6be fd1 fe6 0.3
Sin City: woodcut 000 000 900 eee fff
Minecraft, voxel worlds, blocky video game: pixels 221 542 573 6a3 999 9cf 0.35
Game Boy: pixels 131 363 8a1 9b1
low-polygon 3D, flat-shaded triangles, a PlayStation 1 game: facets 123 467 899 cba eee 1
origami, folded paper, paper cranes: facets 434 977 cba edd fff 0.7
The Matrix, computer code: circuit 000 020 061 2c4 cfc
a motherboard, microchips, printed circuits: circuit 010 031 163 3a5 dd9
Tron, hologram, wireframe: neon 000 013 058 1cf dff
city lights, glowing signs after dark: neon 000 103 418 e29 3ef
blue china, Delftware, Ming vase, azulejo, porcelain: watercolor 016 24a 9ad eef fff fff
Carrara marble, white veined stone, a marble statue: marble 666 aaa ddd eee fff
black marble, obsidian: marble 000 111 222 444 ccc
gold, gold leaf, gilded ornament, solid gold: gold 210 751 c91 ec4 ffc
copper, bronze: gold 100 521 a53 d85 fdb
verdigris, patina: rust 122 364 5a9 8cb ca7
steel, brushed aluminium, foil: chrome 112 556 99a ccd fff
ice, icicles, frozen, a glacier: frost 135 48b 9ce def fff
fire, on fire, wildfire: flames 100 600 d30 f91 fe8
lava, a volcano, hell: magma 000 200 710 e40 fc3
stars, a starry sky, the Milky Way, outer space, the cosmos: nebula 000 012 214 438 a8d fff
moss, ivy, vines, overgrown, ferns, jungle: foliage 010 131 362 693 bd7
grass, a meadow, clover: foliage 120 361 692 9c4 de9
maple leaves, fallen leaves, autumn: foliage 200 720 c41 e82 fd5
sakura, spring blossom, petals: dabs 534 b68 eab fcd fff
wool, yarn, knitting, a cable-knit sweater, crochet: thread 433 876 ba9 dcb fee 0.7
cross stitch, needlepoint, a stitched sampler: thread 422 965 cba eed ffe 0.8
leaded church windows, Tiffany lamps, coloured glass panes: glass 000 128 c12 195 fb2 fec 0.2
Roman mosaic, Byzantine icon: mosaic 211 643 a75 db7 edc 0.3
Moroccan zellige, Islamic tilework: mosaic 014 158 2aa db6 fff
terrazzo, granite: dots 333 877 bba ddc eee
oak, planks, driftwood, plywood: wood 310 642 a74 ca7 edb
leather, suede: rust 100 421 743 a64 ca8
concrete, brutalism, asphalt: rust 222 555 888 aaa ccc
sand, a sandcastle, dunes: stipple 753 b85 db8 eca fed
emeralds: facets 010 042 185 5c9 dfe
rubies: facets 100 601 b12 e45 fcd
sapphires, lapis lazuli: facets 002 017 13b 58e def
opal, iridescence, holographic foil, soap film, mother of pearl: psychedelic 77b 8cd dae bfd fed fff
a rainbow, Lisa Frank, Holi, colorful: psychedelic 40a e14 18e 2c5 fa1 fe4
Chinese brushwork, a Chinese landscape scroll, Qi Baishi, calligraphy: ink_wash 111 555 aa9 ddc eed eed
Aboriginal dot art: dots 100 621 b51 ea4 fed
rain, raindrops, dew: water 123 356 689 abc eef 0.3
clouds, steam: smoke 568 9ab cde eef fff
camouflage: paper 110 331 563 875 ba8
cardboard: paper 421 864 b85 ca7 dca
newspaper: halftone 111 666 bba ddc eed
"""

# These get their colours and a hint of texture. Only refinement draws them.
HINTS = """
Lego, plastic toy bricks, Duplo blocks, building blocks: pixels 012 03b d11 1a4 fc0 fe6
claymation, plasticine, stop-motion clay, play dough, Wallace and Gromit: paper 311 853 c85 eb8 fec 0.6
Super Mario, Roblox, Fortnite, Animal Crossing, Tetris, Pac-Man: cartoon 114 c22 28e 4b3 fc2 fff 0.4
Barbie, kawaii, Valentine's Day, hearts: paper 815 e38 f8b fcd fff
Tim Burton, gothic, goth, Dark Souls, vampires: pen 000 112 335 779 ccd
Giger, biomechanical, Alien, Lovecraft: chrome 000 111 233 566 abb
Beksinski, post-apocalyptic, Fallout, zombies, abandoned, ruins: rust 100 321 653 a85 dca 0.15
Dune, Mars, a canyon, the Wild West: rust 310 831 c63 e95 fda
Star Wars, sci-fi, a spaceship interior, robots, futuristic: circuit 001 124 468 9bd fff
Avatar's Pandora, bioluminescence, jellyfish, fireflies: nebula 001 025 07a 2dd dbf
The Lord of the Rings, an enchanted forest, fantasy, a fairy tale: dabs 011 243 575 ab7 fec 0.3
Harry Potter, magic: nebula 001 213 535 b84 fea
Moebius: pen 335 79b dab edb ffe 0.3
Dali, Salvador Dali, surrealism, Magritte: impasto 211 357 a74 8bd eda 0.3
Kusama, polka dots: dots 000 100 d11 fc0 fd1
Escher, op art, Bridget Riley, zebra stripes, checkerboard: engraving 000 111 888 eee fff
William Morris, chintz, damask, floral wallpaper: foliage 122 354 786 c97 edb
art deco: gold 000 022 244 b93 fe9
an oriental rug, a Turkish kilim, a Persian rug, carpet: mosaic 102 511 912 b43 c96 edb
paisley, batik, a mandala, henna: psychedelic 203 813 c52 299 eb4 fec
tartan, plaid: thread 001 132 a11 c22 dc8
a quilt, patchwork, felt, plush toys: thread 324 a45 59a db7 fed 0.5
lace: pen 545 aa9 edd fff fff
velvet, silk, satin: smoke 102 403 815 c48 fbd
fur, hair, braids: thread 210 642 a75 dba fed
feathers, owls, flamingos: foliage 433 977 dba fdd fff
peacock, a peacock's tail, beetles, parrot plumage: foliage 012 037 078 1a7 9b4 db6
butterflies, butterfly wings: glass 000 210 d51 f92 fec
tiger stripes, leopard spots, giraffe: woodcut 000 310 c61 e94 fdb
dragon scales, snakeskin, fish scales: mosaic 010 132 364 7a6 dd9
corals, tropical reef life, sea anemones, an aquarium: dots 024 058 1ab e66 fa6 aee
seashells, pearls: marble 767 baa ecc fee fff
cogs, clockwork, brass machinery, steampunk, pipes: gold 100 321 752 b83 ec8
chains, chain mail, nuts and bolts, armour, wire: chrome 000 333 666 aab eee
bricks, a brick wall: mosaic 211 732 a43 c75 dcb
cobblestones, a stone wall, pebbles, rocks: mosaic 222 554 887 aa9 ddc
bones, skulls, fossils, ivory: marble 221 765 ba8 edb ffe
wicker, straw, hay, bamboo, rope, burlap: thread 320 863 b94 dc8 fec
gingerbread, cookies, a gingerbread house, iced biscuits: paper 310 742 a63 c85 fff fff
frosting, cake, whipped cream, ice cream, macarons, marshmallows: impasto 856 e9a fcc fed fff
candy canes, lollipops: swirls 700 d12 f66 fee fff
sprinkles, confetti, jelly beans, gummy bears, beads, balloons: dots 518 e25 2ad 5c4 fc2 fff
honey, honeycomb, caramel, amber resin, bees: glass 310 940 d81 fb2 fe9
cheese, lemons, bananas, corn: paper 640 ca1 ec2 fe6 ffc
bread, waffles, pizza: rust 410 942 d83 eb6 fec
strawberries, watermelon, chillies, pomegranate, poppies: dots 120 900 d12 f55 fcb
oranges, pumpkins: dots 410 b40 f70 fa3 fe9
grapes, berries, wine: dots 102 314 626 a58 dbd
roses, tulips, peonies: foliage 110 601 c13 e57 fcd
flowers, wildflowers, a bouquet, daisies: dabs 131 473 c48 eb3 fde 0.2
broccoli, cabbage, cactus, succulents, seaweed: foliage 021 253 585 9b8 ded
mushrooms, bark, roots, mud, cracked earth: rust 100 432 754 a86 dcb
slime, jelly, mould: water 020 170 5b1 9e3 efb
bubbles, foam, bubble wrap, blown glass: water 357 79b bcd def fff 0.3
cobwebs: chalk 000 222 444 999 eee
glitter, sequins, a disco ball, fireworks, fairy lights: dots 001 315 a29 eb5 fff
veins, cells, meat, tentacles: magma 100 601 a23 d77 fcc
Egyptian hieroglyphs, Aztec pattern, Viking runes, Celtic knots: woodcut 210 642 b84 db7 edb
a Greek vase: woodcut 000 100 a41 d73 e95
illuminated manuscript, Persian miniature, Mughal painting, a tarot card: woodblock 115 a22 276 c93 edb
African wax print, Kente cloth, Navajo weaving, Day of the Dead, folk art: poster 000 b11 174 f81 fd2
a propaganda poster, Chinese New Year: poster 000 800 d11 ea4 fec
a circus, a carnival: poster 114 c12 e33 fc3 ffe
a tropical island, a beach: watercolor 043 099 3cd eda ffe 0.3
"""
