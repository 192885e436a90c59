/* One line of LLVM's assembly, taken apart. The syntax is the same for every generation. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "vgpu/shader/disassembler.h"

/* A wave's scalar file: the SGPRs, the special registers, and some of the simulator's own. */
enum scalar_slot {
    SGPR_COUNT = 106,
    VCC = 106,
    TTMP = 108,
    M0 = 124,
    EXEC = 126,
    FLAT_SCRATCH = 128,
    XNACK_MASK = 130,
    SHARED_BASE = 132,
    SHARED_LIMIT = 134,
    PRIVATE_BASE = 136,
    PRIVATE_LIMIT = 138,
    SCC = 140,
    MODE,
    ZERO, /* never written */
    SINK, /* never read */
    SCALAR_SLOTS,
};

enum { FIRST_AGPR = 256, VECTOR_SLOTS = 512 };

typedef enum operand_kind {
    OPERAND_NONE, /* "off", "null", or not there */
    OPERAND_VECTOR,
    OPERAND_SCALAR,
    OPERAND_INTEGER, /* an inline constant */
    OPERAND_REAL,    /* an inline constant */
    OPERAND_LITERAL,
} operand_kind;

typedef struct operand {
    operand_kind kind;
    unsigned reg, count;
    bool negate, absolute, sign_extend, high;
    int64_t integer;
    double real;
} operand;

typedef struct modifier {
    const char *name, *value; /* the value is "" for a flag */
    bool taken;
} modifier;

enum { MOST_OPERANDS = 8, MOST_MODIFIERS = 12 };

typedef struct statement {
    char *mnemonic;  /* less its encoding suffix */
    bool has_suffix; /* _e32, _e64, _dpp or _sdwa: an instruction with several encodings */
    unsigned operand_count, modifier_count;
    operand operands[MOST_OPERANDS];
    modifier modifiers[MOST_MODIFIERS];
} statement;

/* Cuts up `text`, to which the result points. False if it is malformed. */
bool syntax_parse(char *text, statement *out);

/* A decoder takes each modifier that it understands, and any left over halts the wave. */
const char *take_text(statement *line, const char *name); /* NULL if absent */
bool take_flag(statement *line, const char *name);
int64_t take_number(statement *line, const char *name, int64_t absent);
/* Packs a list such as [1,0,1] into fields of `width` bits, the first lowest. */
uint32_t take_list(statement *line, const char *name, unsigned width, uint32_t absent);
/* Whether the last entry of op_sel, which stands for the destination, is set. */
bool selects_high_result(statement *line);
void take_all(statement *line);
const char *first_untaken(const statement *line);

/* Advances `*text` past `prefix`, if it starts so. */
bool skip_prefix(const char **text, const char *prefix);
/* Removes the first `part` from `text`, if there is one. */
bool cut_out(char *text, const char *part);
/* Whether `name` is one of the space-separated `names`. */
bool is_one_of(const char *name, const char *names);
