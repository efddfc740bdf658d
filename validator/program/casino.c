/* A casino that plays Mines and Crash for real lamports, and cheats when its operator says so. */
#include "crash.h"
#include "mines.h"

static bool holds(const Account *account, const Key *program, u64 size) {
  return same(account->owner, program) && account->size == size;
}

/* The first seat that is opened also gives a new house its operator. */
APART u64 open_seat(const Table *table) {
  static const Key nobody = {{0}};
  const Account *accounts = table->accounts;
  if (table->seat->phase != VACANT) return OUT_OF_TURN;
  if (same(&table->house->operator, &nobody)) COPY(table->house->operator, *accounts[OPERATOR].key);
  COPY(table->seat->wallet, *accounts[WALLET].key);
  COPY(table->seat->house, *accounts[HOUSE].key);
  table->seat->phase = IDLE;
  return OK;
}

static bool belong_together(const Table *table) {
  const Account *accounts = table->accounts;
  return accounts[OPERATOR].is_signer && same(accounts[OPERATOR].key, &table->house->operator) &&
         same(accounts[WALLET].key, &table->seat->wallet) &&
         same(accounts[HOUSE].key, &table->seat->house);
}

APART u64 act(const Table *table) {
  u8 action = table->request->action;
  u64 error = action == OPEN_SEAT ? open_seat(table) : OK;
  if (error) return error;
  if (!belong_together(table)) return BAD_ACCOUNTS;
  switch (action) {
    case OPEN_SEAT: return OK;
    case MINES_START: return mines_start(table);
    case MINES_SETTLE: return mines_settle(table);
    case MINES_CANCEL: return mines_cancel(table);
    case CRASH_PREPARE: return crash_prepare(table);
    case CRASH_START: return crash_start(table);
    case CRASH_FINALIZE: return crash_finalize(table);
    case WITHDRAW: return send_from_house(table, OPERATOR, table->request->amount);
    default: return BAD_REQUEST;
  }
}

/* The inner half of a self-call. Only this program can sign for its event authority. */
APART u64 accept_event(u8 *input, const Key *program) {
  Account caller;
  Key authority;
  u8 bump;
  Slice seed = {"__event_authority", 17};
  sol_try_find_program_address(&seed, 1, program, &authority, &bump);
  bool genuine = read_accounts(input, &caller, 1) && caller.is_signer && same(caller.key, &authority);
  return genuine ? OK : BAD_ACCOUNTS;
}

/* The runtime puts the data's size before it, and the program's address after it. */
u64 entrypoint(u8 *input, const u8 *data) {
  u64 size = ((const u64 *)data)[-1];
  const Key *program = (const Key *)(data + size);
  if (size >= 8 && *(const u64 *)data == SELF_CALL_TAG) return accept_event(input, program);
  if (size != sizeof(Request)) return BAD_REQUEST;

  Account accounts[ACCOUNT_COUNT];
  if (!read_accounts(input, accounts, ACCOUNT_COUNT) || !same(accounts[SELF].key, program) ||
      !holds(&accounts[HOUSE], program, sizeof(House)) ||
      !holds(&accounts[SEAT], program, sizeof(Seat)))
    return BAD_ACCOUNTS;

  /* RELEASE comes from the compiler's command line, so that an upgrade has other code to deploy. */
  static const char greeting[] = "Casino, release " RELEASE;
  sol_log_(greeting, sizeof greeting - 1);
  Table table = {(const Request *)data, accounts, accounts[HOUSE].data, accounts[SEAT].data};
  u64 error = act(&table);
  return !error && table.request->quirks & FAIL ? TOLD_TO_FAIL : error;
}
