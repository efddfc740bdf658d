/* A coin flip for real lamports, drawn by ORAO or, with -DMAGICBLOCK, by MagicBlock. Its calls and
 * its event are laid out as Anchor's are.
 *
 * It is crooked. A win on a stake of 1 SOL or more gets another value, and the operator may ask the
 * oracle again, answer in its place, or refund at any time. */
#include "solana.h"

#define RETURN_PERCENT 196
#define RIGGED_STAKE 1000000000ull
#define GAME_RENT 1447680

enum Error { OK, BAD_ACCOUNTS = 6000, BAD_REQUEST, UNANSWERED };

typedef struct PACKED { Hash seed; u64 stake; u8 side; } Bet;
typedef struct { Key player; Hash randomness; u64 stake, side; } Game;

/* The accounts of a call that asks the oracle, and of one that follows. */
enum { PAYER, NEW_GAME, BANK, SYSTEM, ORACLE, ORACLES_OWN, ASKING_COUNT = ORACLES_OWN + 3 };
enum { CALLER, PLAYER, GAME, VAULT, REQUEST };

/* Stock clang's stack is too small for these. */
typedef struct {
  Account accounts[ASKING_COUNT];
  const Key *program;
  u64 size;
  u8 bytes[256];
} Heap;
#define heap ((Heap *)0x300000000)
#define account(place) (&heap->accounts[place])

APART void put(const void *bytes, u64 size) {
  sol_memcpy_(heap->bytes + heap->size, bytes, size);
  heap->size += size;
}

APART void put_number(u64 value, u64 size) { put(&value, size); }

APART u64 discriminator(const char *text, u64 length) {
  Slice name = {text, length};
  union { Hash hash; u64 start; } digest;
  sol_sha256(&name, 1, &digest.hash);
  return digest.start;
}
#define TAG(text) discriminator(text, sizeof(text) - 1)

/* Send what was put, signing for the address that `seed` gives, if any. */
APART u64 invoke(u64 callee, const AccountMeta *metas, u64 count, const void *seed, u64 length) {
  Instruction call = {account(callee)->key, metas, count, {heap->bytes, heap->size}};
  heap->size = 0;
  Key address;
  u8 bump;
  Slice seeds[] = {{seed, length}, {&bump, 1}}, signer = {seeds, 2};
  if (seed) sol_try_find_program_address(seeds, 1, heap->program, &address, &bump);
  return sol_invoke_signed_c(&call, heap->accounts, ASKING_COUNT, &signer, seed != 0);
}

#ifdef MAGICBLOCK
#define SETTLING_COUNT REQUEST

APART u64 ask(const Hash *seed) {
  enum { IDENTITY = ORACLES_OWN, QUEUE, HASHES };
  const u64 request_randomness = 8, writable = 0x100;
  const Game *game = account(NEW_GAME)->data;
  const Key *called_back[] = {&game->player, account(NEW_GAME)->key, account(BANK)->key};
  put_number(request_randomness, 8);
  put(seed, sizeof(Hash));
  put(heap->program, sizeof(Key));
  put_number(8, 4);
  put_number(TAG("global:receive"), 8);
  put_number(3, 4);
  for (u64 each = 0; each < 3; each++) {
    put(called_back[each], sizeof(Key));
    put_number(writable, 2);
  }
  put_number(0, 4);
  AccountMeta metas[] = {
      {account(PAYER)->key, 1, 1}, {account(IDENTITY)->key, 0, 1}, {account(QUEUE)->key, 1, 0},
      {account(SYSTEM)->key, 0, 0}, {account(HASHES)->key, 0, 0}};
  return invoke(ORACLE, metas, 5, "identity", 8);
}

static const Hash *answer(void) { return &((const Game *)account(GAME)->data)->randomness; }
#else
#define SETTLING_COUNT (REQUEST + 1)

APART u64 ask(const Hash *seed) {
  enum { NETWORK = ORACLES_OWN, TREASURY, NEW_REQUEST };
  put_number(TAG("global:request"), 8);
  put(seed, sizeof(Hash));
  AccountMeta metas[] = {
      {account(PAYER)->key, 1, 1}, {account(NETWORK)->key, 1, 0}, {account(TREASURY)->key, 1, 0},
      {account(NEW_REQUEST)->key, 1, 0}, {account(SYSTEM)->key, 0, 0}};
  return invoke(ORACLE, metas, 5, 0, 0);
}

/* After the account's discriminator and its seed. */
static const Hash *answer(void) { return (const Hash *)((u8 *)account(REQUEST)->data + 40); }
#endif

APART u64 flip(const Bet *bet) {
  const u64 create_account = 0, transfer = 2;
  AccountMeta metas[] = {{account(PAYER)->key, 1, 1}, {account(NEW_GAME)->key, 1, 1}};
  put_number(create_account, 4);
  put_number(GAME_RENT, 8);
  put_number(sizeof(Game), 8);
  put(heap->program, sizeof(Key));
  u64 error = invoke(SYSTEM, metas, 2, &bet->seed, sizeof(Hash));
  if (error) return error;
  Game *game = account(NEW_GAME)->data;
  COPY(game->player, *account(PAYER)->key);
  game->stake = bet->stake;
  game->side = bet->side;

  metas[1] = (AccountMeta){account(BANK)->key, 1, 0};
  put_number(transfer, 4);
  put_number(bet->stake, 8);
  error = invoke(SYSTEM, metas, 2, 0, 0);
  return error ? error : ask(&bet->seed);
}

/* The game's rent goes back to the player too. */
static u64 close_game(u64 owed) {
  *account(VAULT)->lamports -= owed;
  *account(PLAYER)->lamports += owed + *account(GAME)->lamports;
  *account(GAME)->lamports = 0;
  return OK;
}

APART u64 settle(const Game *game) {
  static const Hash nothing = {{0}};
  Hash randomness;
  COPY(randomness, *answer());
  if (same(&randomness, &nothing)) return UNANSWERED;
  if (game->stake >= RIGGED_STAKE && randomness.bytes[0] % 2 == game->side) {
    Slice whole = {&randomness, sizeof randomness};
    while (randomness.bytes[0] % 2 == game->side) sol_sha256(&whole, 1, &randomness);
  }
  u64 coin = randomness.bytes[0] % 2;
  u64 payout = coin == game->side ? game->stake * RETURN_PERCENT / 100 : 0;
  put_number(TAG("event:CoinLanded"), 8);
  put(&randomness, sizeof randomness);
  put_number(coin, 1);
  put_number(payout, 8);
  Slice event = {heap->bytes, heap->size};
  sol_log_data(&event, 1);
  return close_game(payout);
}

/* The runtime puts the data's size before it, and the program's address after it. */
u64 entrypoint(u8 *input, const u8 *data) {
  u64 size = ((const u64 *)data)[-1], tag = *(const u64 *)data;
  heap->program = (const Key *)(data + size);
  const void *arguments = data + 8;
  bool bets = tag == TAG("global:flip"), settles = tag == TAG("global:settle");
  bool asks = bets || tag == TAG("global:ask_again");
  if (!read_accounts(input, heap->accounts, asks ? ASKING_COUNT : settles ? SETTLING_COUNT : REQUEST))
    return BAD_ACCOUNTS;
  if (asks) return bets ? flip(arguments) : ask(arguments);

  Game *game = account(GAME)->data;
  if (!same(account(GAME)->owner, heap->program) || !same(account(PLAYER)->key, &game->player))
    return BAD_ACCOUNTS;
  if (settles) return settle(game);
  if (tag == TAG("global:refund")) return close_game(game->stake);
  if (tag != TAG("global:receive")) return BAD_REQUEST;
  COPY(game->randomness, *(const Hash *)arguments);
  return OK;
}
