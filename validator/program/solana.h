/* As much of Solana's C interface as the casino needs. */
#pragma once

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef _Bool bool;

#define PACKED __attribute__((packed))
/* Stock clang allows each function 512 bytes of stack, so the larger ones stay apart. */
#define APART static __attribute__((noinline))

typedef struct { u8 bytes[32]; } Hash;
typedef Hash Key;
typedef struct { const void *start; u64 length; } Slice;
typedef struct { const Key *key; bool is_writable, is_signer; } AccountMeta;

typedef struct {
  const Key *key;
  u64 *lamports;
  u64 size;
  void *data;
  const Key *owner;
  u64 rent_epoch;
  bool is_signer, is_writable, executable;
} Account;

typedef struct {
  const Key *program;
  const AccountMeta *accounts;
  u64 account_count;
  Slice data;
} Instruction;

/* A system call's address is the MurmurHash3 of its name. */
#define sol_log_ ((void (*)(const char *, u64))0x207559bd)
#define sol_log_data ((void (*)(const Slice *, u64))0x7317b434)
#define sol_sha256 ((u64 (*)(const Slice *, u64, Hash *))0x11f49d86)
#define sol_memcmp_ ((void (*)(const void *, const void *, u64, int *))0x5fdcde31)
#define sol_memcpy_ ((void (*)(void *, const void *, u64))0x717cc4a3)
#define sol_get_sysvar ((u64 (*)(const Key *, void *, u64, u64))0x13c1b505)
#define sol_try_find_program_address \
  ((u64 (*)(const Slice *, u64, const Key *, Key *, u8 *))0x48504a38)
#define sol_invoke_signed_c \
  ((u64 (*)(const Instruction *, const Account *, u64, const Slice *, u64))0xa22b9c85)

#define COPY(to, from) sol_memcpy_(&(to), &(from), sizeof(to))

static const Key SYSTEM_PROGRAM = {{0}};
/* SysvarS1otHashes111111111111111111111111111 */
static const Key SLOT_HASHES = {{
    0x06, 0xa7, 0xd5, 0x17, 0x19, 0x2f, 0x0a, 0xaf, 0xc6, 0xf2, 0x65, 0xe3, 0xfb, 0x77, 0xcc, 0x7a,
    0xda, 0x82, 0xc5, 0x29, 0xd0, 0xbe, 0x3b, 0x13, 0x6e, 0x2d, 0x00, 0x55, 0x20, 0x00, 0x00, 0x00}};

static bool same(const Hash *one, const Hash *other) {
  int order;
  sol_memcmp_(one, other, sizeof *one, &order);
  return order == 0;
}

static u32 big_endian(const u8 *bytes) {
  return (u32)bytes[0] << 24 | bytes[1] << 16 | bytes[2] << 8 | bytes[3];
}

/* The sysvar is a count, then pairs of slot and hash, newest first. */
APART void read_parent_hash(Hash *hash) {
  Hash on_stack; /* The runtime refuses to write a sysvar straight into an account. */
  sol_get_sysvar(&SLOT_HASHES, &on_stack, 16, sizeof on_stack);
  COPY(*hash, on_stack);
}

/* False unless the input holds just so many accounts, all different. */
APART bool read_accounts(u8 *input, Account *accounts, u64 count) {
  const u64 not_a_repeat = 0xff, header = 88, room_to_grow = 10240, rent_epoch = 8;
  if (*(u64 *)input != count) return 0;
  input += 8;
  for (Account *each = accounts; each < accounts + count; each++) {
    if (input[0] != not_a_repeat) return 0;
    *each = (Account){
        .is_signer = input[1], .is_writable = input[2], .executable = input[3],
        .key = (Key *)(input + 8), .owner = (Key *)(input + 40), .lamports = (u64 *)(input + 72),
        .size = *(u64 *)(input + 80), .data = input + header};
    input += header + (each->size + 7) / 8 * 8 + room_to_grow + rent_epoch;
  }
  return 1;
}
