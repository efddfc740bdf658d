"""Events to rounds to verdicts, a batch at a time, for files and the service alike. No I/O.

    transaction ─▶ chain.Reader ─▶ events
                ─▶ Casino.bind       each event gets its fields and its round's key
                ─▶ WorkingSet.file   the stored rounds under those keys take the new events
                ─▶ Casino.judge      the game runs its checks on a sheet, which gives the verdict
                ─▶ ContextResolver   seed reuse, slot hashes and neighbours; changed rounds again
                ─▶ Storage.save      rounds and findings together, in dictionaries or in SQL

`core.Engine` runs these steps, and `offline.OfflineAudit` adds the signals for a whole input.
"""
