/* Mines. Picks are served off-chain, so the settle brings them along with the seed. */
#pragma once
#include "events.h"

#define TILES 25
#define TIMEOUT_SLOTS 9000

APART u32 derive_board(const Table *table) {
  const Seat *seat = table->seat;
  u64 block_number = 0, used = sizeof(Hash);
  Slice inputs[] = {
      {&table->request->secret, 32}, {&seat->slot_hash, 32}, {table->accounts[SEAT].key, 32},
      {&seat->mines_games, 8},       {"mines", 5},           {&block_number, 8}};
  Hash block;
  u8 tiles[TILES];
  for (u64 tile = 0; tile < TILES; tile++) tiles[tile] = tile;
  u32 board = 0;
  for (u64 placed = 0; placed < seat->mines_count;) {
    if (used == sizeof block) {
      sol_sha256(inputs, 6, &block);
      block_number++;
      used = 0;
    }
    u64 word = big_endian(block.bytes + used), left = TILES - placed;
    used += 4;
    if (word >= 0xffffffff - 0xffffffff % left) continue;
    u64 drawn = placed + word % left;
    board |= 1u << tiles[drawn];
    tiles[drawn] = tiles[placed++];
  }
  return board;
}

APART u64 choose(u64 from, u64 count) {
  u64 ways = 1;
  for (u64 i = 0; i < count; i++) ways = ways * (from - i) / (i + 1);
  return ways;
}

/* The rules' two products pass 64 bits. These have the same ratio, and do not. */
static u64 multiplier_bps(u64 mines_count, u32 revealed) {
  u64 safe = __builtin_popcount(revealed);
  return (BPS - EDGE_BPS) * choose(TILES, safe) / choose(TILES - mines_count, safe);
}

static void put_game(Event *event, const Table *table) {
  put_hash(event, table->accounts[SEAT].key);
  put(event, u64, table->seat->mines_games);
}

static u64 close_game(const Table *table, const Event *event, u64 owed) {
  table->seat->phase = IDLE;
  table->seat->mines_games++;
  u64 error = emit(table, event->bytes, event->size);
  return error ? error : pay(table, owed);
}

APART u64 mines_start(const Table *table) {
  const Request *request = table->request;
  Seat *seat = table->seat;
  if (seat->phase != IDLE) return OUT_OF_TURN;
  if (request->mines_count < 1 || request->mines_count >= TILES) return BAD_REQUEST;
  if (same(&request->secret, &seat->commitment)) return WRONG_SEED;
  u64 error = take_stake(table);
  if (error) return error;
  seat->phase = MINES_LIVE;
  seat->mines_count = request->mines_count;
  COPY(seat->commitment, request->secret);
  capture_slot_hash(table);

  Event event;
  BEGIN(&event, "MinesGameStarted");
  put_game(&event, table);
  put(&event, u64, seat->stake);
  put(&event, u8, seat->mines_count);
  put_hash(&event, &seat->commitment);
  put_hash(&event, &seat->slot_hash);
  put(&event, u16, EDGE_BPS);
  put(&event, u64, MAX_PAYOUT);
  put(&event, u64, TIMEOUT_SLOTS);
  return emit(table, event.bytes, event.size);
}

APART u64 mines_settle(const Table *table) {
  const Request *request = table->request;
  const Seat *seat = table->seat;
  if (seat->phase != MINES_LIVE) return OUT_OF_TURN;
  if (!accepts_seed(table)) return WRONG_SEED;
  if (request->last_pick >= TILES || request->earlier_picks >> TILES) return BAD_REQUEST;
  u32 board = derive_board(table), last = 1u << request->last_pick;
  if (request->earlier_picks & (board | last)) return BAD_REQUEST;
  /* Move the lowest mine under the player's last pick. */
  if (request->cheat == BOARD && !(board & last)) board = (board & (board - 1)) | last;

  bool won = !(board & last);
  u32 revealed = request->earlier_picks | (won ? last : 0);
  u64 multiplier = won ? multiplier_bps(seat->mines_count, revealed) : 0;
  u64 payout = winnings(seat->stake, multiplier);
  if (request->cheat == PAYOUT) payout -= payout / 10;

  Event event;
  BEGIN(&event, "MinesGameSettled");
  put_game(&event, table);
  put_hash(&event, &request->secret);
  put_hash(&event, &seat->slot_hash);
  put(&event, u8, seat->mines_count);
  put(&event, u32, board);
  put(&event, u32, revealed);
  put(&event, bool, !won);
  if (!won) put(&event, u8, request->last_pick);
  put(&event, u64, multiplier);
  put(&event, bool, won);
  put(&event, u64, payout);
  return close_game(table, &event, payout);
}

APART u64 mines_cancel(const Table *table) {
  if (table->seat->phase != MINES_LIVE) return OUT_OF_TURN;
  u64 refund = table->seat->stake;
  if (table->request->cheat == REFUND) refund -= refund / 10;

  Event event;
  BEGIN(&event, "MinesGameCancelled");
  put_game(&event, table);
  put(&event, u64, refund);
  return close_game(table, &event, refund);
}
