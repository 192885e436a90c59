/* The backend makes llvm.sin, llvm.cos and llvm.pow raw hardware approximations even without
 * fast-math, and has nothing for most other math intrinsics. They come from builtins, from <cmath>,
 * from other compilers' IR and from the optimiser itself, so they are replaced once it has run. */
#include <llvm-c/DebugInfo.h>
#include <stdio.h>
#include <string.h>

#include "compiler/device/library.h"

typedef enum need {
    ALWAYS,
    UNLESS_APPROXIMATE, /* the call's `afn` flag asks for the hardware's, below double */
    IN_DOUBLE,
    UNLESS_CONSTANT, /* a constant power becomes multiplications */
} need;

static const struct replacement {
    const char *intrinsic;
    need when;
    const char *functions[2]; /* a second gives the second member of the result */
} replacements[] = {
    {"llvm.sin", UNLESS_APPROXIMATE, {"sin"}}, {"llvm.cos", UNLESS_APPROXIMATE, {"cos"}},
    {"llvm.sincos", ALWAYS, {"sin", "cos"}},   {"llvm.tan", ALWAYS, {"tan"}},
    {"llvm.asin", ALWAYS, {"asin"}},           {"llvm.acos", ALWAYS, {"acos"}},
    {"llvm.atan", ALWAYS, {"atan"}},           {"llvm.atan2", ALWAYS, {"atan2"}},
    {"llvm.sinh", ALWAYS, {"sinh"}},           {"llvm.cosh", ALWAYS, {"cosh"}},
    {"llvm.tanh", ALWAYS, {"tanh"}},           {"llvm.pow", ALWAYS, {"pow"}},
    {"llvm.powi", UNLESS_CONSTANT, {"pow"}},   {"llvm.exp", IN_DOUBLE, {"exp"}},
    {"llvm.exp2", IN_DOUBLE, {"exp2"}},        {"llvm.exp10", IN_DOUBLE, {"exp10"}},
    {"llvm.log", IN_DOUBLE, {"log"}},          {"llvm.log2", IN_DOUBLE, {"log2"}},
    {"llvm.log10", IN_DOUBLE, {"log10"}},
};

static bool is_vector(LLVMValueRef value)
{
    return LLVMGetTypeKind(LLVMTypeOf(value)) == LLVMVectorTypeKind;
}

static LLVMTypeRef element_type(LLVMValueRef value)
{
    return is_vector(value) ? LLVMGetElementType(LLVMTypeOf(value)) : LLVMTypeOf(value);
}

static bool is_double(LLVMValueRef call)
{
    return LLVMGetTypeKind(element_type(LLVMGetOperand(call, 0))) == LLVMDoubleTypeKind;
}

static bool is_needed(need when, LLVMValueRef call)
{
    switch (when) {
    case UNLESS_APPROXIMATE:
        return is_double(call) || !(LLVMGetFastMathFlags(call) & LLVMFastMathApproxFunc);
    case IN_DOUBLE:
        return is_double(call);
    case UNLESS_CONSTANT:
        return !LLVMIsAConstantInt(LLVMGetOperand(call, 1));
    default:
        return true;
    }
}

/* One element of the result. 16-bit types are computed in float. */
static LLVMValueRef call_once(LLVMModuleRef module, LLVMBuilderRef builder, LLVMValueRef call,
                              const char *name, LLVMValueRef index)
{
    LLVMContextRef context = LLVMGetModuleContext(module);
    LLVMTypeRef real =
        is_double(call) ? LLVMDoubleTypeInContext(context) : LLVMFloatTypeInContext(context);
    unsigned count = LLVMGetNumArgOperands(call);
    LLVMValueRef arguments[2];
    for (unsigned i = 0; i < count; i++) {
        LLVMValueRef value = LLVMGetOperand(call, i);
        if (is_vector(value))
            value = LLVMBuildExtractElement(builder, value, index, "");
        arguments[i] = LLVMGetTypeKind(LLVMTypeOf(value)) == LLVMIntegerTypeKind
                           ? LLVMBuildSIToFP(builder, value, real, "")
                           : LLVMBuildFPCast(builder, value, real, "");
    }
    char symbol[32];
    snprintf(symbol, sizeof symbol, "%s%s", name, is_double(call) ? "" : "f");
    LLVMTypeRef type = LLVMFunctionType(real, (LLVMTypeRef[]){real, real}, count, false);
    LLVMValueRef function = LLVMGetNamedFunction(module, symbol);
    if (!function)
        function = LLVMAddFunction(module, symbol, type);
    return LLVMBuildFPCast(builder, LLVMBuildCall2(builder, type, function, arguments, count, ""),
                           element_type(LLVMGetOperand(call, 0)), "");
}

static LLVMValueRef call_for_each(LLVMModuleRef module, LLVMBuilderRef builder, LLVMValueRef call,
                                  const char *name)
{
    LLVMValueRef first = LLVMGetOperand(call, 0);
    if (!is_vector(first))
        return call_once(module, builder, call, name, NULL);
    LLVMValueRef result = LLVMGetPoison(LLVMTypeOf(first));
    for (unsigned i = 0; i < LLVMGetVectorSize(LLVMTypeOf(first)); i++) {
        LLVMValueRef index =
            LLVMConstInt(LLVMInt32TypeInContext(LLVMGetModuleContext(module)), i, false);
        result = LLVMBuildInsertElement(builder, result,
                                        call_once(module, builder, call, name, index), index, "");
    }
    return result;
}

static void replace(LLVMModuleRef module, LLVMValueRef call, const char *const functions[2])
{
    LLVMBuilderRef builder = LLVMCreateBuilderInContext(LLVMGetModuleContext(module));
    LLVMPositionBuilderBefore(builder, call);
    LLVMSetCurrentDebugLocation2(builder, LLVMInstructionGetDebugLoc(call));
    LLVMValueRef result = call_for_each(module, builder, call, functions[0]);
    if (functions[1]) {
        result = LLVMBuildInsertValue(builder, LLVMGetPoison(LLVMTypeOf(call)), result, 0, "");
        result = LLVMBuildInsertValue(builder, result,
                                      call_for_each(module, builder, call, functions[1]), 1, "");
    }
    LLVMReplaceAllUsesWith(call, result);
    LLVMInstructionEraseFromParent(call);
    LLVMDisposeBuilder(builder);
}

static const struct replacement *find_replacement(LLVMValueRef function)
{
    unsigned id = LLVMGetIntrinsicID(function);
    for (size_t i = 0; id && i < KRM_COUNT(replacements); i++) {
        const char *name = replacements[i].intrinsic;
        if (id == LLVMLookupIntrinsicID(name, strlen(name)))
            return &replacements[i];
    }
    return NULL;
}

void krm_call_accurate_math(LLVMModuleRef module)
{
    for (LLVMValueRef function = LLVMGetFirstFunction(module); function;
         function = LLVMGetNextFunction(function)) {
        const struct replacement *replacement = find_replacement(function);
        for (LLVMUseRef use = replacement ? LLVMGetFirstUse(function) : NULL; use;) {
            LLVMValueRef call = LLVMGetUser(use);
            use = LLVMGetNextUse(use);
            if (is_needed(replacement->when, call))
                replace(module, call, replacement->functions);
        }
    }
}
