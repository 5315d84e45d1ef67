# The ccache that builds use, from conda-forge, with the libraries that it links. Each file has its SHA-256, as the
# channel's repodata gives it. A platform that has no files here gets what `spec` resolves to.
spec: ccache >=4.13,<5
packages:
  linux-64:
    ccache-4.14-h420ae53_0.conda: adace394e3f21541d1740b64f8f683cb6f6b9693fe419f49d4460a076090675d
    libgcc-16.2.0-ha9f2e26_7.conda: e031634c3a928f9594eba868bc46ef5230d6571a364a0c63215b06c4563bfcea
    libhiredis-1.3.0-h5888daf_1.conda: 5638e321719590b00826d218431d5028d1a22a76f281532ce621d9a40d5e0f42
    libstdcxx-16.2.0-h934c35e_7.conda: fa7018298629fc429971fffd6ecba3d27a7b02e4e890d6a93ea01ffebe8cb745
    xxhash-0.8.3-hec8ed23_1.conda: 540cf88e742b381244cbfdd2918cd5ed7523c1b0cc2945f3bb63620095c10e50
    zstd-1.5.7-hb78ec9c_7.conda: 47d682b9f6d6ec9eb1a6e6c3e75ea6273e899e78fb7fc59f81d39745009fbc60
