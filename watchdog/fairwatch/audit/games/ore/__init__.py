"""ORE: stakes on 25 squares, of which a chain of seeds and a slot hash pick one."""
