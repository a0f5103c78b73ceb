# Writes the definition of WebFiles(): cmake -DFILES=a;b -DOUTPUT=files.cc -P embed.cmake
set(entries "")
foreach(path IN LISTS FILES)
  cmake_path(GET path FILENAME name)
  file(READ ${path} content)
  string(APPEND entries "    {\"${name}\", R\"embedded(${content})embedded\"},\n")
endforeach()

file(WRITE ${OUTPUT} "#include \"aggregator/web/files.h\"

std::span<const firstfault::WebFile> firstfault::WebFiles() {
  static constexpr WebFile kFiles[] = {
${entries}  };
  return kFiles;
}
")
