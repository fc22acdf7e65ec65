import java.util.Arrays;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.Path;

/** FlushingClient URL SIZE...: for a test, flushes so many a's, b's and so on, and exits with the file still open. */
public class FlushingClient {
    public static void main(String[] arguments) throws Exception {
        Path path = new Path(arguments[0]);
        FSDataOutputStream file = path.getFileSystem(new Configuration()).create(path);
        for (int number = 1; number < arguments.length; number++) {
            byte[] letters = new byte[Integer.parseInt(arguments[number])];
            Arrays.fill(letters, (byte) ('a' + number - 1));
            file.write(letters);
            file.hflush();
        }
        Runtime.getRuntime().halt(0);
    }
}
