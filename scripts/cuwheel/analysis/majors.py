from cuwheel.analysis import cuda_majors  # ALIAS

linked_majors = cuda_majors.linked_majors  # ALIAS
built_with = cuda_majors.compiler_release  # ALIAS
major_of = cuda_majors.major_of  # ALIAS
hints = cuda_majors.likely_majors  # ALIAS
