/* Crash, with one bet a round. It is placed at the start, and names where it cashes out. */
#pragma once
#include "events.h"

APART u64 derive_crash_point(const Table *table) {
  const u64 range = 1ull << 32, highest_draw = range - 1000;
  Slice inputs[] = {{&table->seat->slot_hash, 32}, {&table->request->secret, 32}};
  Hash hash;
  sol_sha256(inputs, 2, &hash);
  u64 draw = big_endian(hash.bytes);
  u64 point = (BPS - EDGE_BPS) * range / (range - (draw < highest_draw ? draw : highest_draw));
  return point > BPS ? point : BPS;
}

APART u64 crash_prepare(const Table *table) {
  Seat *seat = table->seat;
  if (seat->phase != IDLE) return OUT_OF_TURN;
  seat->phase = CRASH_PREPARED;
  seat->round_id = ++table->house->crash_rounds;
  COPY(seat->commitment, table->request->secret);

  Event event;
  BEGIN(&event, "CrashRoundPrepared");
  put(&event, u64, seat->round_id);
  put_hash(&event, &seat->commitment);
  put(&event, u64, MAX_PAYOUT); /* round_profit_cap */
  put(&event, u64, MAX_PAYOUT); /* max_profit_per_bet */
  return emit(table, event.bytes, event.size);
}

APART u64 crash_start(const Table *table) {
  Seat *seat = table->seat;
  if (seat->phase != CRASH_PREPARED) return OUT_OF_TURN;
  if (table->request->cash_out_bps <= BPS) return BAD_REQUEST;
  u64 error = take_stake(table);
  if (error) return error;
  seat->phase = CRASH_LIVE;
  seat->cash_out_bps = table->request->cash_out_bps;
  capture_slot_hash(table);

  Event event;
  BEGIN(&event, "CrashGameStarted");
  put(&event, u64, seat->round_id);
  put_hash(&event, &seat->slot_hash);
  return emit(table, event.bytes, event.size);
}

APART u64 crash_finalize(const Table *table) {
  Seat *seat = table->seat;
  if (seat->phase != CRASH_LIVE) return OUT_OF_TURN;
  if (!accepts_seed(table)) return WRONG_SEED;
  seat->phase = IDLE;
  u64 point = derive_crash_point(table);
  /* Crash at once. A round that would have anyway is moved up, so that the cheat always lies. */
  if (table->request->cheat == CRASH_POINT) point = point > BPS ? BPS : 2 * BPS;

  Event event;
  BEGIN(&event, "CrashRoundFinalized");
  put(&event, u64, seat->round_id);
  put_hash(&event, &table->request->secret);
  put(&event, u64, point);
  put_hash(&event, &seat->slot_hash);
  u64 error = emit(table, event.bytes, event.size);
  u64 owed = point >= seat->cash_out_bps ? winnings(seat->stake, seat->cash_out_bps) : 0;
  return error ? error : pay(table, owed);
}
