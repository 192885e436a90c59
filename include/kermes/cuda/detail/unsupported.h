/* What Kermes lacks, declared so that its use gets a message which names it. */
#pragma once

#define KRM_LACKS(why) __attribute__((unavailable(why)))
#define KRM_LACKS_FUNCTION(name, why) \
    template <class T_ = int, class... Rest> KRM_LACKS(why) KRM_ANYWHERE T_ name(Rest...);

#define KRM_NO_TEXTURES "Kermes has no textures or surfaces; read the data through a pointer"
#define KRM_LACKS_TEXTURES(prefix)                                       \
    typedef uint64_t prefix##TextureObject_t KRM_LACKS(KRM_NO_TEXTURES); \
    typedef uint64_t prefix##SurfaceObject_t KRM_LACKS(KRM_NO_TEXTURES); \
    typedef void *prefix##Array_t KRM_LACKS(KRM_NO_TEXTURES);            \
    struct KRM_LACKS(KRM_NO_TEXTURES) prefix##Array;                     \
    struct KRM_LACKS(KRM_NO_TEXTURES) prefix##ChannelFormatDesc;
template <class T_, int dimensions = 1, int mode = 0> struct KRM_LACKS(KRM_NO_TEXTURES) texture {
};
KRM_LACKS_FUNCTION(tex1Dfetch, KRM_NO_TEXTURES)
KRM_LACKS_FUNCTION(tex1D, KRM_NO_TEXTURES)
KRM_LACKS_FUNCTION(tex2D, KRM_NO_TEXTURES)
KRM_LACKS_FUNCTION(tex3D, KRM_NO_TEXTURES)

KRM_LACKS_FUNCTION(__cvta_generic_to_shared, "it serves PTX assembly, which is NVIDIA-only")

#define KRM_NO_ROUNDING "Kermes rounds arithmetic only to the nearest; use the _rn form"
#define KRM_LACKS_ROUNDING(name)                   \
    KRM_LACKS_FUNCTION(name##_rz, KRM_NO_ROUNDING) \
    KRM_LACKS_FUNCTION(name##_rd, KRM_NO_ROUNDING) \
    KRM_LACKS_FUNCTION(name##_ru, KRM_NO_ROUNDING)
KRM_LACKS_ROUNDING(__fadd)
KRM_LACKS_ROUNDING(__fmul)
KRM_LACKS_ROUNDING(__fdiv)
KRM_LACKS_ROUNDING(__fmaf)
KRM_LACKS_ROUNDING(__dadd)
KRM_LACKS_ROUNDING(__dmul)

/* Functions for both sides may name these, so the compiler refuses only calls that reach a kernel.
 */
KRM_EXTERN void *malloc(size_t);
KRM_EXTERN void free(void *);
