/* What the games share: the request, the house's money, and the ways to emit an event. */
#pragma once
#include "solana.h"

#define BPS 10000ull
#define EDGE_BPS 150
#define MAX_STAKE 100000000000ull
#define MAX_PAYOUT 2000000000ull
#define EVENT_VERSION 1

/* instructions.py mirrors these three lists and Request. */
enum Action {
  OPEN_SEAT, MINES_START, MINES_SETTLE, MINES_CANCEL, CRASH_PREPARE, CRASH_START, CRASH_FINALIZE,
  WITHDRAW
};
enum Cheat { HONEST, BOARD, PAYOUT, PAYMENT, REFUND, SEED, SLOT_HASH, CRASH_POINT, OVERCHARGE };
enum Quirk { FAIL = 1, FLOOD = 2, SELF_CALL = 4, RAKEBACK = 8 };

enum Error { OK, TOLD_TO_FAIL = 6000, BAD_ACCOUNTS, BAD_REQUEST, OUT_OF_TURN, WRONG_SEED, HOUSE_SHORT };

/* The data of every instruction. An action reads only the fields that it needs. */
typedef struct {
  Hash secret; /* the commitment at first, the seed at the close */
  u64 amount;  /* a start's stake, or a withdrawal */
  u64 cash_out_bps;
  u32 earlier_picks;
  u8 last_pick, mines_count;
  u8 action, cheat, quirks;
} Request;

/* The accounts of every instruction. The house holds the bankroll, and a seat one player's round. */
enum { OPERATOR, HOUSE, WALLET, SEAT, EVENT_AUTHORITY, SYSTEM, SELF, ACCOUNT_COUNT };

enum Phase { VACANT, IDLE, MINES_LIVE, CRASH_PREPARED, CRASH_LIVE };

typedef struct {
  Key operator;
  u64 crash_rounds;
} House;

typedef struct {
  Hash slot_hash, commitment;
  Key wallet, house;
  u64 phase, mines_games, round_id, stake, mines_count, cash_out_bps;
} Seat;

typedef struct {
  const Request *request;
  const Account *accounts;
  House *house;
  Seat *seat;
} Table;

static const u64 SELF_CALL_TAG = 0x1d9acb512ea545e4;

/* In two parts, since the whole product can pass 64 bits. */
static u64 winnings(u64 stake, u64 multiplier_bps) {
  u64 amount = stake / BPS * multiplier_bps + stake % BPS * multiplier_bps / BPS;
  return amount < MAX_PAYOUT ? amount : MAX_PAYOUT;
}

APART u64 take_stake(const Table *table) {
  const Account *accounts = table->accounts;
  u64 stake = table->seat->stake = table->request->amount;
  if (stake == 0 || stake > MAX_STAKE) return BAD_REQUEST;
  u64 excess = table->request->cheat == OVERCHARGE ? stake / 20 : 0;
  struct PACKED { u32 tag; u64 lamports; } transfer = {2, stake + excess};
  AccountMeta parties[] = {{accounts[WALLET].key, 1, 1}, {accounts[HOUSE].key, 1, 0}};
  Instruction call = {&SYSTEM_PROGRAM, parties, 2, {&transfer, sizeof transfer}};
  return sol_invoke_signed_c(&call, accounts, ACCOUNT_COUNT, 0, 0);
}

static u64 send_from_house(const Table *table, u64 payee, u64 lamports) {
  if (lamports > *table->accounts[HOUSE].lamports) return HOUSE_SHORT;
  *table->accounts[HOUSE].lamports -= lamports;
  *table->accounts[payee].lamports += lamports;
  return OK;
}

static u64 pay(const Table *table, u64 lamports) {
  if (table->request->cheat == PAYMENT) lamports /= 2;
  if (table->request->quirks & RAKEBACK) lamports += table->seat->stake / 100;
  return send_from_house(table, WALLET, lamports);
}

static void capture_slot_hash(const Table *table) {
  read_parent_hash(&table->seat->slot_hash);
  if (table->request->cheat == SLOT_HASH) table->seat->slot_hash.bytes[0] ^= 0xff;
}

APART bool accepts_seed(const Table *table) {
  Slice seed = {&table->request->secret, sizeof(Hash)};
  Hash hash;
  sol_sha256(&seed, 1, &hash);
  return same(&hash, &table->seat->commitment) || table->request->cheat == SEED;
}

/* As Anchor's emit_cpi! does it. */
APART u64 emit_by_self_call(const Table *table, const void *event, u64 size) {
  const Account *accounts = table->accounts;
  u64 data[24];
  data[0] = SELF_CALL_TAG;
  sol_memcpy_(data + 1, event, size);
  Key authority;
  u8 bump;
  Slice seeds[] = {{"__event_authority", 17}, {&bump, 1}}, signer = {seeds, 2};
  sol_try_find_program_address(seeds, 1, accounts[SELF].key, &authority, &bump);
  AccountMeta meta = {&authority, 0, 1};
  Instruction call = {accounts[SELF].key, &meta, 1, {data, sizeof SELF_CALL_TAG + size}};
  return sol_invoke_signed_c(&call, accounts, ACCOUNT_COUNT, &signer, 1);
}

APART u64 emit(const Table *table, const void *event, u64 size) {
  /* Shorter than any event's line, so that none fits in what is left of the log's 10,000 bytes. */
  static const char noise[] = "Place your bets, please.";
  if (table->request->quirks & FLOOD)
    for (u64 logged = 0; logged < 10000; logged += sizeof noise) sol_log_(noise, sizeof noise - 1);
  if (table->request->quirks & SELF_CALL) return emit_by_self_call(table, event, size);
  Slice field = {event, size};
  sol_log_data(&field, 1);
  return OK;
}
