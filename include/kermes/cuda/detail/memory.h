/* Loads and stores with cache hints. */
#pragma once

namespace krm
{

template <class T> constexpr size_t piece_bytes = alignof(T) < 8 ? alignof(T) : 8;

/* Reads past the caches that belong to one compute unit, or past all of the GPU's. */
template <int scope, class T> KRM_DEVICE T load_fresh(const T *from)
{
    using piece [[gnu::may_alias]] = word<piece_bytes<T>>;
    struct {
        piece pieces[sizeof(T) / sizeof(piece)];
    } value;
    for (size_t i = 0; i < sizeof(T) / sizeof(piece); i++)
        value.pieces[i] = __scoped_atomic_load_n((const piece *)from + i, __ATOMIC_RELAXED, scope);
    return __builtin_bit_cast(T, value);
}

} // namespace krm

#define KRM_LOAD(name, value)                           \
    template <class T> KRM_DEVICE T name(const T *from) \
    {                                                   \
        return value;                                   \
    }
#define KRM_STORE(name)                                                 \
    template <class T> KRM_DEVICE void name(T *to, krm::given<T> value) \
    {                                                                   \
        *to = value;                                                    \
    }

/* Only the hints that change what a load can see have an effect. Stores always write through. */
KRM_LOAD(__ldg, *from)
KRM_LOAD(__ldca, *from)
KRM_LOAD(__ldcs, *from)
KRM_LOAD(__ldlu, *from)
KRM_LOAD(__ldcg, krm::load_fresh<KRM_SCOPE_DEVICE>(from))
KRM_LOAD(__ldcv, krm::load_fresh<KRM_SCOPE_SYSTEM>(from))
KRM_STORE(__stwb)
KRM_STORE(__stcg)
KRM_STORE(__stcs)
KRM_STORE(__stwt)
