/* What each intrinsic does to memory. One that is not listed is unknown, unless LLVM defines it to
 * have no effect at all. Source: LLVM Intrinsics.td and IntrinsicsAMDGPU.td. */
#include <string.h>

#include "base/util.h"
#include "compiler/effects/proof.h"

enum { R = KRM_EFFECT_READS, W = KRM_EFFECT_WRITES };

/* Source: LLVM SIDefines.h, CPol and Hwreg. */
#define POLICY_GLC 1u
#define POLICY_DEVICE_SCOPE (1u << 4)
#define POLICY_VOLATILE (1u << 31)
enum { REGISTER_MODE = 1, REGISTER_CYCLES = 29, REGISTER_CYCLES_HIGH = 30, REGISTER_MASK = 63 };

typedef enum action {
    UNKNOWN,
    HARMLESS,
    ACCESS,   /* through `operand` */
    BUFFER,   /* the same, with offsets after it and a cache policy last */
    TO_LDS,   /* reads through operand 0 into operand 1, with a cache policy last */
    COPY,     /* memcpy */
    FILL,     /* memset */
    VARIADIC, /* writes a va_list, which is one pointer */
    OBSERVE,
    GET_REGISTER,
    SET_REGISTER,
    /* These touch nothing, and return an address. */
    SAME,
    CAST,
    ROUNDED,
    RUNTIME,
    SEGMENT,
} action;

typedef struct rule {
    const char *prefix; /* after "llvm.", and with "@" for "amdgcn." */
    action action;
    unsigned operand;
    uint32_t effect;
    const char *observable;
} rule;

#define RULE(name, what) {.prefix = (name), .action = (what)}
#define TOUCH(name, what, pointer, how) \
    {.prefix = (name), .action = (what), .operand = (pointer), .effect = (how)}
#define WATCHED(name, what, pointer, how, reason) {name, what, pointer, how, reason}
#define BUFFER_RULES(kind)                                                                  \
    TOUCH(kind "buffer.load.lds", TO_LDS, 0, R), TOUCH(kind "buffer.load", BUFFER, 0, R),   \
        TOUCH(kind "tbuffer.load", BUFFER, 0, R), TOUCH(kind "buffer.store", BUFFER, 1, W), \
        TOUCH(kind "tbuffer.store", BUFFER, 1, W),                                          \
        WATCHED(kind "atomic.buffer.load", BUFFER, 0, R, "flag"),                           \
        WATCHED(kind "buffer.atomic.swap", BUFFER, 1, R | W, "flag"),                       \
        TOUCH(kind "buffer.atomic.cmpswap", BUFFER, 2, R | W),                              \
        TOUCH(kind "buffer.atomic", BUFFER, 1, R | W)

/* The first match counts. A prefix ends at a dot of the name. */
static const rule rules[] = {
    BUFFER_RULES("@raw."),
    BUFFER_RULES("@raw.ptr."),
    BUFFER_RULES("@struct."),
    BUFFER_RULES("@struct.ptr."),
    /* LLVM declares these to touch no memory. */
    TOUCH("@s.buffer.load", BUFFER, 0, R),
    RULE("@image", UNKNOWN),
    RULE("type.checked.load", UNKNOWN),

    TOUCH("@global.load.lds", TO_LDS, 0, R),
    TOUCH("@load.to.lds", TO_LDS, 0, R),
    TOUCH("@global.load.tr", ACCESS, 0, R),
    TOUCH("@global.atomic", ACCESS, 0, R | W),
    TOUCH("@flat.atomic", ACCESS, 0, R | W),
    TOUCH("@ds.append", ACCESS, 0, R | W),
    TOUCH("@ds.consume", ACCESS, 0, R | W),
    RULE("@ds.read", HARMLESS),
    RULE("@ds.load", HARMLESS),
    /* A prefetch fills a cache, which could then be stale. */
    TOUCH("@s.prefetch.data", ACCESS, 0, R),
    TOUCH("@s.buffer.prefetch.data", ACCESS, 0, R),
    TOUCH("prefetch", ACCESS, 0, R),
    TOUCH("masked.load", ACCESS, 0, R),
    TOUCH("masked.expandload", ACCESS, 0, R),
    TOUCH("masked.gather", ACCESS, 0, R),
    TOUCH("masked.store", ACCESS, 1, W),
    TOUCH("masked.compressstore", ACCESS, 1, W),
    TOUCH("masked.scatter", ACCESS, 1, W),
    TOUCH("experimental.memset.pattern", ACCESS, 0, W),
    RULE("memcpy.element", UNKNOWN),
    RULE("memmove.element", UNKNOWN),
    RULE("memset.element", UNKNOWN),
    RULE("memcpy", COPY),
    RULE("memmove", COPY),
    RULE("memset", FILL),
    RULE("va_start", VARIADIC),
    RULE("va_copy", VARIADIC),

    WATCHED("readcyclecounter", OBSERVE, 0, 0, "clock"),
    WATCHED("readsteadycounter", OBSERVE, 0, 0, "clock"),
    WATCHED("@s.memtime", OBSERVE, 0, 0, "clock"),
    WATCHED("@s.memrealtime", OBSERVE, 0, 0, "clock"),
    WATCHED("@s.sendmsg.rtn", OBSERVE, 0, 0, "clock"),
    WATCHED("@s.sendmsg", OBSERVE, 0, 0, "message"),
    WATCHED("debugtrap", OBSERVE, 0, 0, "message"),
    WATCHED("@buffer.wbinvl1", OBSERVE, 0, 0, "fence"),
    WATCHED("@s.dcache", OBSERVE, 0, 0, "fence"),
    RULE("@s.getreg", GET_REGISTER),
    RULE("@s.setreg", SET_REGISTER),

    RULE("@make.buffer.rsrc", ROUNDED),
    RULE("ptrmask", ROUNDED),
    RULE("@addrspacecast.nonnull", CAST),
    RULE("@readfirstlane", SAME),
    RULE("@readlane", SAME),
    RULE("launder.invariant.group", SAME),
    RULE("strip.invariant.group", SAME),
    RULE("ptr.annotation", SAME),
    RULE("@dispatch.ptr", RUNTIME),
    RULE("@implicitarg.ptr", RUNTIME),
    RULE("@queue.ptr", RUNTIME),
    RULE("@kernarg.segment.ptr", SEGMENT),

    RULE("@endpgm", HARMLESS),
    RULE("@s.barrier", HARMLESS),
    RULE("@s.get.barrier.state", HARMLESS),
    RULE("@s.get.waveid.in.workgroup", HARMLESS),
    RULE("@s.wait", HARMLESS),
    RULE("@s.waitcnt", HARMLESS),
    RULE("@s.nop", HARMLESS),
    RULE("@s.sleep", HARMLESS),
    RULE("@s.setprio", HARMLESS),
    RULE("@s.incperflevel", HARMLESS),
    RULE("@s.decperflevel", HARMLESS),
    RULE("@s.ttracedata", HARMLESS),
    RULE("@wave.barrier", HARMLESS),
    RULE("@sched", HARMLESS),
    RULE("@iglp.opt", HARMLESS),
    RULE("@live.mask", HARMLESS),
    RULE("allow", HARMLESS),
    RULE("annotation", HARMLESS),
    RULE("var.annotation", HARMLESS),
    RULE("assume", HARMLESS),
    RULE("experimental.constrained", HARMLESS),
    RULE("experimental.noalias.scope.decl", HARMLESS),
    RULE("fake.use", HARMLESS),
    RULE("get.fpenv", HARMLESS),
    RULE("get.fpmode", HARMLESS),
    RULE("get.rounding", HARMLESS),
    RULE("set.fpenv", HARMLESS),
    RULE("set.fpmode", HARMLESS),
    RULE("set.rounding", HARMLESS),
    RULE("invariant", HARMLESS),
    RULE("lifetime", HARMLESS),
    RULE("read_register", HARMLESS),
    RULE("sideeffect", HARMLESS),
    RULE("stacksave", HARMLESS),
    RULE("stackrestore", HARMLESS),
    RULE("trap", HARMLESS),
    RULE("ubsantrap", HARMLESS),
    RULE("va_end", HARMLESS),
};

static bool skip(const char **name, const char *prefix)
{
    size_t length = strlen(prefix);
    bool found = !strncmp(*name, prefix, length);
    *name += found ? length : 0;
    return found;
}

static bool matches(const char *name, const char *prefix)
{
    return skip(&name, "llvm.") && (!skip(&prefix, "@") || skip(&name, "amdgcn.")) &&
           skip(&name, prefix) && (!*name || *name == '.');
}

/* A declaration's attributes are its author's, so this asks LLVM for a fresh one. */
static bool has_no_effect(unit *u, LLVMValueRef intrinsic)
{
    LLVMValueRef fresh =
        LLVMAddFunction(u->scratch, name_of(intrinsic), LLVMGlobalGetValueType(intrinsic));
    LLVMAttributeRef memory =
        LLVMGetEnumAttributeAtIndex(fresh, LLVMAttributeFunctionIndex, ATTRIBUTE("memory"));
    return LLVMGetIntrinsicID(fresh) && memory && !LLVMGetEnumAttributeValue(memory);
}

static const rule *rule_for(proof *p, LLVMValueRef call)
{
    LLVMValueRef intrinsic = LLVMGetCalledValue(call);
    bool is_new;
    rule *found = table_record(&p->unit->table, OF_INTRINSIC, intrinsic, 0, sizeof *found, &is_new);
    if (!is_new || !LLVMGetIntrinsicID(intrinsic))
        return found;
    for (size_t i = 0; i < KRM_COUNT(rules); i++)
        if (matches(name_of(intrinsic), rules[i].prefix))
            return memcpy(found, &rules[i], sizeof *found);
    found->action = has_no_effect(p->unit, intrinsic) ? HARMLESS : UNKNOWN;
    return found;
}

static uint32_t last_operand(LLVMValueRef call)
{
    int64_t constant = -1;
    constant_integer(LLVMGetOperand(call, LLVMGetNumArgOperands(call) - 1), &constant);
    return (uint32_t)constant;
}

/* From CDNA3 and RDNA4 on, GLC's bit no longer takes an access past the workgroup's cache. */
static bool has_glc(LLVMValueRef call)
{
    static const char key[] = "target-cpu";
    LLVMAttributeRef cpu = LLVMGetStringAttributeAtIndex(
        function_of(call), LLVMAttributeFunctionIndex, key, sizeof key - 1);
    unsigned length;
    const char *name = cpu ? LLVMGetStringAttributeValue(cpu, &length) : "";
    return !skip(&name, "gfx94") && !skip(&name, "gfx95") && !skip(&name, "gfx9-4") &&
           !skip(&name, "gfx12");
}

static const char *why_observable(LLVMValueRef call, const rule *r)
{
    uint32_t policy = r->action == ACCESS ? 0 : last_operand(call);
    if (policy & POLICY_VOLATILE)
        return "volatile";
    bool is_coherent = policy & POLICY_DEVICE_SCOPE || (policy & POLICY_GLC && has_glc(call));
    return is_coherent && r->effect != (R | W) ? "flag" : r->observable;
}

static void visit_access(proof *p, LLVMValueRef call, const rule *r)
{
    LLVMValueRef pointer = LLVMGetOperand(call, r->operand);
    access how = {call, r->effect, .observable = why_observable(call, r)};
    bool is_many = r->action == ACCESS && has_kind(pointer, LLVMVectorTypeKind);
    unsigned count = is_many ? LLVMGetVectorSize(LLVMTypeOf(pointer)) : 1;
    for (unsigned lane = 0; lane < count && step(p); lane++) {
        node *address = add_access(p, pointer, (int64_t)lane * POINTER_BYTES, how);
        for (unsigned i = r->operand + 1; r->action != ACCESS && i < LLVMGetNumArgOperands(call);
             i++)
            if (has_kind(LLVMGetOperand(call, i), LLVMIntegerTypeKind))
                take_index(p, address, LLVMGetOperand(call, i));
    }
    if (r->action == TO_LDS)
        add_access(p, LLVMGetOperand(call, 1), 0, (access){call, .effect = W});
    p->reads_atomics |= r->effect == (R | W) && LLVMGetFirstUse(call);
}

/* The call itself stands for the bytes that it writes. */
static void visit_bulk(proof *p, LLVMValueRef call, const rule *r)
{
    access how = {call, W, .observable = last_operand(call) ? "volatile" : NULL};
    if (constant_integer(LLVMGetOperand(call, 2), &how.bytes) && how.bytes > 0 &&
        how.bytes < UNBOUNDED)
        how.stored = call;
    else
        how.bytes = UNBOUNDED;
    add_access(p, LLVMGetOperand(call, 0), 0, how);
    how.effect = R;
    if (r->action == COPY)
        add_access(p, LLVMGetOperand(call, 1), 0, how);
}

static unsigned hardware_register(LLVMValueRef call)
{
    return LLVMConstIntGetZExtValue(LLVMGetOperand(call, 0)) & REGISTER_MASK;
}

void visit_intrinsic(proof *p, LLVMValueRef call)
{
    const rule *r = rule_for(p, call);
    switch (r->action) {
    case ACCESS:
    case BUFFER:
    case TO_LDS:
        visit_access(p, call, r);
        break;
    case COPY:
    case FILL:
        visit_bulk(p, call, r);
        break;
    case VARIADIC:
        add_access(p, LLVMGetOperand(call, 0), 0,
                   (access){call, W, .stored = call, .bytes = POINTER_BYTES});
        break;
    case OBSERVE:
        mark_observable(p, r->observable, call);
        break;
    case GET_REGISTER:
        if (hardware_register(call) == REGISTER_CYCLES ||
            hardware_register(call) == REGISTER_CYCLES_HIGH)
            mark_observable(p, "clock", call);
        break;
    case SET_REGISTER:
    case UNKNOWN:
        if (r->action == UNKNOWN || hardware_register(call) != REGISTER_MODE)
            mark_unknown(p, "instruction", name_of(LLVMGetCalledValue(call)), call);
        break;
    default:
        break;
    }
}

void expand_intrinsic(proof *p, node *self)
{
    LLVMValueRef call = self->value;
    const rule *r = rule_for(p, call);
    if (r->action == COPY) {
        take_loaded(p, self, LLVMGetOperand(call, 1));
        return;
    }
    if (self->at == AS_NUMBER) {
        if (r->effect == (R | W) && space_of(LLVMGetOperand(call, r->operand)) != SPACE_LDS)
            add_single(p, self, FROM_ATOMIC);
        return;
    }
    switch (r->action) {
    case FILL:
        if (!LLVMIsNull(LLVMGetOperand(call, 1)))
            add_single(p, self, FROM_INTEGER);
        break;
    case VARIADIC:
        if (LLVMGetNumArgOperands(call) > 1)
            take_loaded(p, self, LLVMGetOperand(call, 1));
        else
            add_fact(p, self, origin_of(p, FROM_VARIADIC, function_of(call)), span_at(0));
        break;
    case SAME:
        flow(p, ask_value(p, LLVMGetOperand(call, 0), self->at), self);
        break;
    case CAST:
        take_cast(p, self, LLVMGetOperand(call, 0));
        break;
    case ROUNDED:
        /* A resource on null takes its addresses from its offsets. */
        if (LLVMIsNull(LLVMGetOperand(call, 0)))
            add_single(p, self, FROM_INTEGER);
        take_moved(p, self, LLVMGetOperand(call, 0), self->at, ANYWHERE);
        break;
    case RUNTIME:
        add_single(p, self, FROM_RUNTIME);
        break;
    case SEGMENT:
        add_fact(p, self, whole_segment(p), function_of(call) == p->kernel ? span_at(0) : ANYWHERE);
        break;
    default:
        add_single(p, self, r->effect ? FROM_MEMORY : FROM_INTEGER);
    }
}
