/* Shared by the files of the proof.
 *
 * Each kernel is proved alone, with the functions that it calls. Every access asks where its
 * address came from. A question is a node, whose answers are facts; working it out asks further
 * questions, and facts flow back until none is new. The order of instructions plays no part, so the
 * answers hold for every lane and every path. Whatever is not understood has an origin that makes
 * an access through it unknown. */
#pragma once

#include <llvm-c/Core.h>
#include <llvm-c/Target.h>
#include <obstack.h>
#include <string.h>

#include "base/effects.h"
#include "compiler/effects/span.h"

/* Source: LLVM AMDGPUUsage.rst, "Address Spaces". */
enum {
    SPACE_FLAT,
    SPACE_GLOBAL,
    SPACE_REGION,
    SPACE_LDS,
    SPACE_CONSTANT,
    SPACE_PRIVATE,
    SPACE_CONSTANT_32,
    SPACE_FAT_BUFFER,
    SPACE_RESOURCE,
    SPACE_STRIDED_BUFFER,
};

enum { POINTER_BYTES = 8 };

typedef enum origin_kind {
    /* One origin serves for each kind, but a retried compare-and-swap has its own. */
    FROM_INTEGER,
    FROM_MEMORY, /* whose contents are not followed */
    FROM_DIFFERENCE,
    FROM_ATOMIC,  /* a number that another workgroup may have written */
    FROM_RUNTIME, /* the dispatch packet, the queue or the hidden arguments */
    FROM_PRINT,
    FROM_ANY_PRIVATE,
    FROM_ANY_LDS,
    SINGLE_ORIGINS,

    FROM_ARGUMENT = SINGLE_ORIGINS, /* what eight bytes of the arguments point to */
    FROM_GLOBAL,
    FROM_FUNCTION,
    FROM_VARIADIC, /* the further arguments of a function's callers */
    /* The contents of these are followed. */
    FROM_SEGMENT, /* the arguments themselves, or one of them */
    FROM_CONSTANT,
    FROM_PRIVATE,
    FROM_LDS,
} origin_kind;

typedef struct node node;

typedef struct origin {
    origin_kind kind;
    LLVMValueRef value;
    int64_t offset;  /* of an argument, in the segment */
    bool is_pointer; /* the argument is declared as one */
    /* A variable index may pick any of an argument's slots, whatever their types. This origin then
     * stands for that one, and is not taken for either a pointer or an integer. */
    struct origin *picked;
    uint32_t access;
    struct origin *next_accessed;
    struct load *loads;
    struct store *stores;
} origin;

typedef struct fact {
    origin *origin;
    span offset; /* 0 unless the origin's contents are followed */
    node *node;
    unsigned changes;
    bool queued;
    struct fact *next, *next_queued;
} fact;

typedef struct proof proof;

/* Sees each fact of a node, and again whenever its offsets grow. */
typedef struct watcher {
    void (*see)(proof *p, struct watcher *self, const fact *seen);
    node *to;
    LLVMValueRef value;
    span shift;
    union {
        const struct access *access;
        origin **first;
    };
    struct watcher *next;
} watcher;

/* A node is about the eight bytes at `at` in a value, or about all of a pointer of another size.
 * With AS_NUMBER it asks instead whether the value depends on FROM_DIFFERENCE or FROM_ATOMIC. */
#define AS_NUMBER (-1)
struct node {
    void (*expand)(proof *p, node *self);
    LLVMValueRef value;
    int64_t at;
    fact *facts;
    watcher *watchers;
    node *next_queued;
};

typedef struct list {
    void *item;
    struct list *next;
} list;

/* A function that the kernel may run. */
typedef struct routine {
    LLVMValueRef function;
    list *calls, *parameter_nodes;
    bool survives; /* it is called on a path that need not end in a trap */
    struct routine *next;
} routine;

typedef struct finding {
    const char *reason; /* NULL if there is none; docs/effects.md lists them */
    const char *subject;
    LLVMValueRef instruction;
} finding;

typedef struct table {
    struct slot *slots;
    size_t capacity, count;
    struct obstack arena;
} table;

/* What the proofs of one module's kernels share. */
typedef struct unit {
    LLVMModuleRef module, scratch;
    LLVMTargetDataRef layout;
    table table;
    bool has_macros; /* so that no assembly means what it seems to */
} unit;

struct proof {
    unit *unit;
    LLVMValueRef kernel;
    table table;
    int64_t steps_left;
    node *new_nodes;
    fact *new_facts, **last_new_fact;
    origin single[SINGLE_ORIGINS];
    routine *routines;
    list *parameters;      /* the kernel's */
    list *unless_trapping; /* findings that make it observable, except on the way to a trap */
    list *addresses;       /* the node of each access that may be to global memory */
    bool reads_atomics;
    bool ends_early; /* a function that it calls can end the wave with no failure */

    origin *accessed;
    finding unknown, observable;
};

/* graph.c */

typedef enum topic {
    OF_VALUE,
    OF_RESULT,
    OF_VARIADIC,
    OF_CONTENTS,
    OF_FACT,
    OF_ORIGIN,
    OF_ROUTINE,
    OF_CALL,
    OF_BLOCK,
    OF_RETRY,
    OF_INTRINSIC,
    OF_PARAMETER,
} topic;

void table_start(table *t);
void table_finish(table *t);
/* The record with that key, which starts as zeros. `is_new` may be NULL. */
void *table_record(table *t, topic about, const void *subject, int64_t detail, size_t size,
                   bool *is_new);
void *allocate(proof *p, size_t size);
void push(proof *p, list **onto, void *item);

/* False once the kernel has used up its share of the time. */
static inline bool step(proof *p)
{
    return --p->steps_left > 0;
}

node *ask(proof *p, topic about, const void *subject, int64_t at, void (*expand)(proof *, node *));
void add_fact(proof *p, node *to, origin *from, span offset);
void add_single(proof *p, node *to, origin_kind kind);
void watch(proof *p, node *watched, watcher how);
void flow(proof *p, node *from, node *to);
void solve(proof *p);

/* values.c */

node *ask_value(proof *p, LLVMValueRef value, int64_t at);
origin *origin_of(proof *p, origin_kind kind, LLVMValueRef value);
/* `to` takes the eight bytes at each of `positions` that overlap the `size` bytes of `value`. */
void take_bytes(proof *p, node *to, LLVMValueRef value, int64_t size, span positions);
/* `to` is an address that `index` is added to. */
void take_index(proof *p, node *to, LLVMValueRef index);
void take_moved(proof *p, node *to, LLVMValueRef pointer, int64_t at, span shift);
void take_cast(proof *p, node *to, LLVMValueRef pointer);

/* halves.c: `to` takes eight bytes that were put together from two words. */
void take_halves(proof *p, node *to);

/* numbers.c */
void expand_number(proof *p, node *self);

/* arguments.c */

void lay_out_arguments(proof *p);
void expand_kernel_parameter(proof *p, node *self);
origin *whole_segment(proof *p);
void load_arguments(proof *p, node *to, const origin *segment, span offset);

/* memory.c */

typedef struct access {
    LLVMValueRef instruction;
    uint32_t effect;
    LLVMValueRef stored;    /* NULL if what it writes is not followed */
    int64_t bytes;          /* that it writes; 0 for any part of the object */
    const char *observable; /* the reason, if it reaches beyond the workgroup's own memory */
    unsigned space;
} access;

/* Returns the node of the address. */
node *add_access(proof *p, LLVMValueRef pointer, int64_t at, access how);
/* An address that came from nowhere is an offset from null, or was never written. */
void find_baseless_accesses(proof *p);
void overwrite_lds(proof *p);
/* `to` takes what lies `to->at` bytes past the pointer. */
void take_loaded(proof *p, node *to, LLVMValueRef pointer);

/* calls.c */

routine *reach(proof *p, LLVMValueRef function);
void visit_call(proof *p, LLVMValueRef call);
void expand_call(proof *p, node *self);
void expand_parameter(proof *p, node *self);
void take_variadic(proof *p, node *to, LLVMValueRef function);

/* instructions.c */

void visit_function(proof *p, routine *r);
bool leaves_workgroup(const proof *p, LLVMValueRef atomic);

/* retries.c */

/* The block that goes back to try a compare-and-swap again with what it found, or NULL. */
LLVMBasicBlockRef retrying_block(LLVMValueRef exchange);
LLVMBasicBlockRef first_retried_block(LLVMValueRef exchange);
/* Whether the branch from one block to the other is taken only if the exchange failed. */
bool follows_failure(LLVMBasicBlockRef from, LLVMBasicBlockRef to, LLVMValueRef exchange);

/* intrinsics.c */

void visit_intrinsic(proof *p, LLVMValueRef call);
void expand_intrinsic(proof *p, node *self);

/* assembly.c */

void visit_assembly(proof *p, LLVMValueRef call);
void expand_assembly(proof *p, node *self);
bool defines_macros(LLVMValueRef instruction);

/* paths.c */

void watch_loops(proof *p);
void find_surviving_prints(proof *p);

/* prove.c: each keeps the first finding. */

void mark_unknown(proof *p, const char *reason, const char *subject, LLVMValueRef instruction);
void mark_observable(proof *p, const char *reason, LLVMValueRef instruction);
void mark_unless_trapping(proof *p, const char *reason, LLVMValueRef instruction);

/* Small questions about the IR. */

static inline int64_t size_of(const proof *p, LLVMTypeRef type)
{
    return (int64_t)LLVMStoreSizeOfType(p->unit->layout, type);
}

static inline int64_t stride_of(const proof *p, LLVMTypeRef type)
{
    return (int64_t)LLVMABISizeOfType(p->unit->layout, type);
}

static inline bool has_kind(LLVMValueRef value, LLVMTypeKind kind)
{
    return LLVMGetTypeKind(LLVMTypeOf(value)) == kind;
}

/* The type itself, unless it is a vector. */
static inline LLVMTypeRef scalar_type(LLVMValueRef value)
{
    return has_kind(value, LLVMVectorTypeKind) ? LLVMGetElementType(LLVMTypeOf(value))
                                               : LLVMTypeOf(value);
}

/* Anything but a pointer counts as global. */
static inline unsigned space_of(LLVMValueRef value)
{
    LLVMTypeRef type = scalar_type(value);
    return LLVMGetTypeKind(type) == LLVMPointerTypeKind ? LLVMGetPointerAddressSpace(type)
                                                        : SPACE_GLOBAL;
}

/* Of an instruction or a constant expression; otherwise 0. */
static inline LLVMOpcode opcode_of(LLVMValueRef value)
{
    return LLVMIsAConstantExpr(value) ? LLVMGetConstOpcode(value) : LLVMGetInstructionOpcode(value);
}

static inline bool constant_integer(LLVMValueRef value, int64_t *out)
{
    if (!LLVMIsAConstantInt(value) || !has_kind(value, LLVMIntegerTypeKind) ||
        LLVMGetIntTypeWidth(LLVMTypeOf(value)) > 64)
        return false;
    *out = LLVMConstIntGetSExtValue(value);
    return true;
}

static inline const char *name_of(LLVMValueRef value)
{
    size_t length;
    return LLVMGetValueName2(value, &length);
}

static inline bool calls(LLVMValueRef value, const char *name)
{
    return LLVMIsACallInst(value) && !strcmp(name_of(LLVMGetCalledValue(value)), name);
}

static inline LLVMValueRef function_of(LLVMValueRef instruction)
{
    return LLVMGetBasicBlockParent(LLVMGetInstructionParent(instruction));
}

static inline bool is_kernel(LLVMValueRef function)
{
    unsigned convention = LLVMGetFunctionCallConv(function);
    return convention == LLVMAMDGPUKERNELCallConv || convention == LLVMSPIRKERNELCallConv;
}

/* Whether the definition in this module is the one that will be used. */
static inline bool is_final(LLVMValueRef global)
{
    LLVMLinkage linkage = LLVMGetLinkage(global);
    return !LLVMIsDeclaration(global) &&
           (linkage == LLVMExternalLinkage || linkage == LLVMInternalLinkage ||
            linkage == LLVMPrivateLinkage || linkage == LLVMLinkOnceODRLinkage ||
            linkage == LLVMWeakODRLinkage);
}

static inline bool is_local(origin_kind kind)
{
    return kind == FROM_PRIVATE || kind == FROM_LDS || kind == FROM_ANY_PRIVATE ||
           kind == FROM_ANY_LDS;
}

#define ATTRIBUTE(name) LLVMGetEnumAttributeKindForName(name, sizeof(name) - 1)

#define FOR_EACH_BLOCK(block, function)                                       \
    for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); (block); \
         (block) = LLVMGetNextBasicBlock(block))

#define FOR_EACH_INSTRUCTION(instruction, block)                                   \
    for (LLVMValueRef instruction = LLVMGetFirstInstruction(block); (instruction); \
         (instruction) = LLVMGetNextInstruction(instruction))
