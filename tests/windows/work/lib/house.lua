return {signature = [[

Yours,
the house]]}
