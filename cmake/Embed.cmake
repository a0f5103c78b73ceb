# Writes the definition of a function that returns each file's name and text:
#   cmake -DFILES=a;b -DHEADER=files.h -DTYPE=File -DFUNCTION=Files -DOUTPUT=files.cc -P Embed.cmake
set(entries "")
foreach(path IN LISTS FILES)
  cmake_path(GET path FILENAME name)
  file(READ ${path} content)
  string(APPEND entries "    {\"${name}\", R\"embedded(${content})embedded\"},\n")
endforeach()

file(WRITE ${OUTPUT} "#include \"${HEADER}\"

std::span<const firstfault::${TYPE}> firstfault::${FUNCTION}() {
  static constexpr ${TYPE} kFiles[] = {
${entries}  };
  return kFiles;
}
")
