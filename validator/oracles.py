"""ORAO's and MagicBlock's own programs, and the servers that answer for them, under test keys."""

from hashlib import sha256
from pathlib import Path
from struct import pack

from Crypto.PublicKey.ECC import construct
from solders.instruction import AccountMeta, Instruction
from solders.pubkey import Pubkey
from solders.system_program import ID as SYSTEM
from solders.sysvar import INSTRUCTIONS, SLOT_HASHES

from validator.recorder import Recorder, anchor_tag, derived, digest, readonly, signed, writable

PROGRAMS = Path(__file__).parents[1] / ".cache" / "oracles"
"""Filled by .ci/install-oracles."""

_ED25519 = Pubkey.from_string("Ed25519SigVerify111111111111111111111111111")
_PRIME, _ORDER = 2**255 - 19, 2**252 + 27742317777372353535851937790883648493
_BASE = construct(
    curve="Ed25519",
    point_x=15112221349535400772501151409588531511454012693041857206046113283949847762202,
    point_y=4 * pow(5, -1, _PRIME) % _PRIME,
).pointQ
_ROOT_OF_MINUS_ONE = pow(2, (_PRIME - 1) // 4, _PRIME)


class Orao:
    name = "orao"
    program = Pubkey.from_string("VRFzZoJdhFWL8rkvu87LpKM3RbcVezpMEc6X5GVDr7y")

    def __init__(self, chain: Recorder, authorities: int = 3, *, batched: bool = False) -> None:
        """With `batched`, one transaction holds every authority's signature."""
        self._chain, self._batched = chain, batched
        self._authorities = [chain.wallet("authority", n) for n in range(authorities)]
        self._network = derived(self.program, b"orao-vrf-network-configuration")
        self._treasury = chain.wallet("treasury").pubkey()
        chain.svm.add_program_from_file(self.program, PROGRAMS / "orao.so")
        keys, first = [bytes(e.pubkey()) for e in self._authorities], self._authorities[0]
        terms = pack("<Q32sI", 1_000_000, keys[0], len(keys)) + b"".join(keys) + b"\0"
        accounts = *writable(self._network), *readonly(self._treasury, SYSTEM)
        chain.send(
            first, signed(self.program, anchor_tag("init_network") + terms, first, *accounts)
        )

    def to_ask(self, casino: Pubkey, seed: bytes) -> list[AccountMeta]:
        return writable(self._network, self._treasury, self._request(seed))

    def to_read(self, seed: bytes) -> list[AccountMeta]:
        return readonly(self._request(seed))

    def answer(self, seed: bytes, callback: list[AccountMeta]) -> bytes:
        """Return the first 32 bytes of what the program has made of the signatures."""
        request, batch = self._request(seed), []
        accounts = *readonly(INSTRUCTIONS), *writable(self._network, request)
        for each in self._authorities[: len(self._authorities) * 2 // 3 + 1]:
            payer = self._authorities[0] if self._batched else each
            offsets = pack("<8H", 1, 48, 0xFFFF, 16, 0xFFFF, 112, len(seed), 0xFFFF)
            check = offsets + bytes(each.pubkey()) + bytes(each.sign_message(seed)) + seed
            batch.append(Instruction(_ED25519, check, []))
            batch.append(signed(self.program, anchor_tag("fulfill"), payer, *accounts))
            if not self._batched:
                self._chain.send(payer, *batch[-2:])
        if self._batched:
            self._chain.send(payer, *batch)
        return self._chain.svm.get_account(request).data[40:72]

    def _request(self, seed: bytes) -> Pubkey:
        return derived(self.program, b"orao-vrf-randomness-request", seed)


class MagicBlock:
    name = "magicblock"
    program = Pubkey.from_string("Vrf1RNUjXmQGjmQrQLvJHs9SNkvDJEsRVFPkfSQUwGz")

    def __init__(self, chain: Recorder) -> None:
        """Only the makers can register an oracle, so its two accounts are put in place."""
        self._chain, self._server = chain, chain.wallet("server")
        self._secret = _scalar(digest("secret"))
        server = bytes(self._server.pubkey())
        self._record = derived(self.program, b"oracle", server)
        self._queue = derived(self.program, b"queue", server, b"\0")
        chain.svm.add_program_from_file(self.program, PROGRAMS / "magicblock.so")
        chain.place(self._record, self.program, pack("<Q32sQQ", 1, _point(self._secret), 0, 1))
        chain.place(self._queue, self.program, pack("<Q", 3).ljust(9500, b"\0"))

    def to_ask(self, casino: Pubkey, seed: bytes) -> list[AccountMeta]:
        identity = derived(casino, b"identity")
        return [*readonly(identity), *writable(self._queue), *readonly(SLOT_HASHES)]

    def to_read(self, seed: bytes) -> list[AccountMeta]:
        return []

    def answer(self, seed: bytes, callback: list[AccountMeta]) -> bytes:
        """Answer the newest request, given the casino and the accounts to call it back with."""
        queue = self._chain.svm.get_account(self._queue).data
        casino = queue.rindex(
            bytes(callback[0].pubkey), 0, 8 + int.from_bytes(queue[12:16], "little")
        )
        request = queue[casino - 32 : casino]
        proof = self._prove(request)
        identity = derived(self.program, b"identity")
        accounts = *readonly(identity, self._record), *writable(self._queue), *callback
        provide = signed(self.program, pack("<Q", 4) + request + proof, self._server, *accounts)
        self._chain.send(self._server, provide)
        return sha256(proof[:32]).digest()

    def _prove(self, request: bytes) -> bytes:
        """The output, two commitments and a response: a proof that two logarithms are equal."""
        base = _scalar(sha256(b"VRF-Ephem-HashToPoint" + request).digest())
        nonce = _scalar(digest("nonce", request))
        points = b"".join(map(_point, (self._secret * base, nonce, nonce * base)))
        said = sha256(b"VRF-Ephem-Challenge" + points + _point(self._secret) + request).digest()
        challenge = _scalar(sha256(b"VRF-Ephem-HashToScalar" + said).digest())
        return points + ((nonce + challenge * self._secret) % _ORDER).to_bytes(32, "little")


def _scalar(data: bytes) -> int:
    return int.from_bytes(data, "little") % _ORDER


def _point(multiple: int) -> bytes:
    """That multiple of the base point, in the encoding of Ristretto255."""
    x, y = map(int, (_BASE * (multiple % _ORDER)).xy)
    if x * y % _PRIME % 2:
        x, y = y * _ROOT_OF_MINUS_ONE % _PRIME, x * _ROOT_OF_MINUS_ONE % _PRIME
    # With z = 1, the encoding is the even root of (1 - y) / (1 + y).
    y = -y if x % 2 else y
    square = (1 - y) * pow(1 + y, -1, _PRIME) % _PRIME
    root = pow(square, (_PRIME + 3) // 8, _PRIME)
    if root * root % _PRIME != square:
        root = root * _ROOT_OF_MINUS_ONE % _PRIME
    return (_PRIME - root if root % 2 else root).to_bytes(32, "little")
