"""Who signed and what moved. Events are the casino's word; balances and signatures are not.

record ─▶ payments   one round's balances against what it declares, in any order
             ─▶ checks    event by event, or by `netting` the player's balance over the round
       ─▶ entries    one transaction's signers and gains
             ─▶ parties   who the operator and the bank are
             ─▶ bank      what it holds and owes, in chain order, with each round's postings
                   ─▶ figures   those books as every output shows them
             ─▶ unread    who answers for a transaction that we could not read
"""
