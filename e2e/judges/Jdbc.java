import java.sql.DriverManager;
import java.sql.SQLException;

/** Logs in with each JDBC URL, and prints a line for each. */
public class Jdbc {
  public static void main(String[] urls) {
    for (String url : urls) {
      try {
        DriverManager.getConnection(url).close();
        System.out.println("connected");
      } catch (SQLException e) {
        System.out.println(e.getMessage());
      }
    }
  }
}
